#include "bindings/common.h"
#include "kernel/program.h"

namespace mercer {
namespace {

// A leaf is (metric, profile, gamma, coef0, degree); an operation is "+" or "*".
using LeafFields = std::tuple<std::string, std::string, double, double, double>;

Instruction parse(const py::handle& step) {
  if (py::isinstance<py::str>(step)) {
    return by_name<Operation>(step.cast<std::string>(),
                              {{"+", Operation::add}, {"*", Operation::multiply}});
  }
  const auto [metric, profile, gamma, coef0, degree] = step.cast<LeafFields>();
  return Leaf{
      .metric = by_name<Metric>(metric, {{"none", Metric::none},
                                         {"dot", Metric::dot},
                                         {"centred_dot", Metric::centred_dot},
                                         {"squared_l2", Metric::squared_l2},
                                         {"l1", Metric::l1}}),
      .profile = by_name<Profile>(
          profile, {{"power", Profile::power}, {"tanh", Profile::tanh}, {"decay", Profile::decay}}),
      .gamma = gamma,
      .coef0 = coef0,
      .degree = degree};
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::class_<Program, std::shared_ptr<Program>>(module, "Program", py::module_local())
      .def(py::init([](const py::sequence& steps) {
        std::vector<Instruction> instructions;
        for (const auto& step : steps) instructions.push_back(parse(step));
        return std::make_shared<Program>(std::move(instructions));
      }));
}

}  // namespace mercer
