"""Feature maps ψ with ψ(x)·ψ(z) ≈ k(x, z)."""
