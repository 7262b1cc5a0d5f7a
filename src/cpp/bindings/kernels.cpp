// Binds the program of a kernel, which Python passes as a list of steps.
#include "bindings/common.h"
#include "kernel/program.h"

namespace mercer {
namespace {

// Python passes a leaf as (metric, profile, gamma, coef0, degree, space). It passes an operation as
// its name, and a power as its exponent.
using LeafFields = std::tuple<std::string, std::string, double, double, double, Index>;

Metric parse_metric(std::string_view name) {
  return by_name<Metric>(name, {{"none", Metric::none},
                                {"dot", Metric::dot},
                                {"centred_dot", Metric::centred_dot},
                                {"row_dot", Metric::row_dot},
                                {"column_dot", Metric::column_dot},
                                {"squared_l2", Metric::squared_l2},
                                {"l1", Metric::l1},
                                {"chi2", Metric::chi2},
                                {"tanimoto", Metric::tanimoto},
                                {"angle", Metric::angle},
                                {"sequence_dot", Metric::sequence_dot},
                                {"alignment", Metric::alignment}});
}

Instruction parse(const py::handle& step) {
  if (py::isinstance<py::float_>(step)) return Power{step.cast<double>()};
  if (py::isinstance<py::str>(step)) {
    return by_name<Operation>(
        step.cast<std::string>(),
        {{"+", Operation::add}, {"*", Operation::multiply}, {"normalize", Operation::normalize}});
  }
  const auto [metric, profile, gamma, coef0, degree, space] = step.cast<LeafFields>();
  return Leaf{{parse_metric(metric), space}, &find_profile(profile), {gamma, coef0, degree}};
}

// Returns None unless the kernel is linear. Otherwise it returns the constant, and a tuple (space,
// whether it is centred, factor) for each dot product.
py::object linear_form(const Program& program) {
  const auto form = program.linear_form();
  if (!form) return py::none();
  py::list terms;
  for (const Measure measure : program.measures()) {
    terms.append(py::make_tuple(measure.space, is_centred(measure.metric),
                                form->factors[program.measure_index(measure)]));
  }
  return py::make_tuple(form->constant, terms);
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::class_<Program, std::shared_ptr<Program>>(module, "Program", py::module_local())
      .def(py::init([](const py::sequence& steps) {
        std::vector<Instruction> instructions;
        for (const auto& step : steps) instructions.push_back(parse(step));
        return std::make_shared<Program>(std::move(instructions));
      }))
      .def("linear_form", &linear_form);
  module.def("profile_falls",
             [](std::string_view name) { return find_profile(name).bounds({}, kInfinity).falls; });
}

}  // namespace mercer
