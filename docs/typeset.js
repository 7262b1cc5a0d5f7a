// Typesets each formula that pymdownx.arithmatex has marked as \(inline\) or \[display\].
for (const element of document.querySelectorAll(".arithmatex")) {
  katex.render(element.textContent.trim().slice(2, -2), element, {
    displayMode: element.tagName === "DIV",
    throwOnError: false,
  });
}
