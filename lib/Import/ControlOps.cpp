// Branches and loops. What constants decide leaves only the ops that would have run. Where data
// decides, every way is computed and one is selected, so all must give the same shapes.

#include "Limits.h"
#include "Operators.h"

using llvm::ArrayRef;

namespace weft::importer {

static Tensor asCondition(Builder &b, Tensor x) {
  if (!x.value || x.type != OnnxType::Bool || x.count() != 1)
    refuse("its condition must be one bool");
  return b.reshape(x, {});
}

/// Imports what runs only if `condition`, a variable, holds. If that fails, a constant might do.
static Tensors importOnlyIf(Builder &b, Tensor condition, llvm::function_ref<Tensors()> import) {
  Tensors results;
  try {
    b.onlyIf(condition, [&] { results = import(); });
  } catch (const Refusal &refusal) {
    if (refusal.neededInput)
      throw;
    b.refuseVariable(condition, llvm::Twine(refusal.what()) + "; whether that runs");
  }
  return results;
}

static Tensor choose(Builder &b, Tensor condition, Tensor x, Tensor y) {
  if (x.sequence && y.sequence && x.sequence->size() == y.sequence->size()) {
    std::vector<Tensor> elements = *x.sequence;
    for (auto [element, other] : llvm::zip_equal(elements, *y.sequence))
      element = choose(b, condition, element, other);
    return b.sequence(x.type, std::move(elements));
  }
  if (x.sequence || y.sequence || x.type != y.type || x.shape() != y.shape())
    b.refuseVariable(condition, "the shape or type of its result");
  return x.value == y.value ? x : b.select(condition, x, y);
}

static Tensors checkCount(Tensors results, int64_t count) {
  if (std::ssize(results) != count)
    refuse("its graph has ", results.size(), " outputs, not ", count);
  return results;
}

static Tensors importIf(Node &node) {
  Builder &b = node.b;
  node.ignore("then_branch");
  node.ignore("else_branch");
  auto import = [&](bool holds) {
    return checkCount(node.inlineGraph(holds ? "then_branch" : "else_branch"), node.outputCount());
  };
  Tensor condition = asCondition(b, node.input(0));
  if (b.isConstant(condition))
    return import(isTrue(b, condition));
  Tensors results = importOnlyIf(b, condition, [&] { return import(true); });
  Tensors others = importOnlyIf(b, ~condition, [&] { return import(false); });
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = choose(b, condition, result, other);
  return results;
}

namespace {

/// What a loop carries from one iteration to the next, and what it collects from each.
struct Carried {
  Carried(Node &node, ArrayRef<Tensor> initial) : state(initial) {
    if (node.outputCount() < std::ssize(state))
      refuse("it carries ", state.size(), " values, but has ", node.outputCount(), " outputs");
    scans.resize(node.outputCount() - state.size());
  }

  /// Takes an iteration's state, and then its scan outputs.
  void advance(ArrayRef<Tensor> results) {
    llvm::copy(results.take_front(state.size()), state.begin());
    for (auto [scan, value] : llvm::zip_equal(scans, results.drop_front(state.size()))) {
      if (!value.value)
        refuse("a scan output of its body is not a tensor");
      scan.push_back(value);
    }
  }

  /// The state, and each scan stacked along its axis, which is 0 if there are no `axes`.
  Tensors finish(Builder &b, ShapeRef axes = {}) const {
    Tensors results = state;
    for (auto [index, scan] : llvm::enumerate(scans)) {
      if (scan.empty())
        refuse("it never runs, so the shapes of its scan outputs are not known");
      results.push_back(stack(b, scan, axes.empty() ? 0 : axes[index]));
    }
    return results;
  }

  Tensors state;
  std::vector<Tensors> scans;
};

} // namespace

// The body takes (iteration, condition, state...) and gives (condition, state..., scans...).
static Tensors importLoop(Node &node) {
  Builder &b = node.b;
  node.ignore("body");
  int64_t limit = node.constantInt(0).value_or(INT64_MAX);
  Tensor goesOn = node.input(1) ? asCondition(b, node.input(1)) : b.scalar(OnnxType::Bool, 1);
  Carried carried(node, node.inputs().drop_front(std::min<size_t>(node.inputs().size(), 2)));

  for (int64_t iteration = 0; iteration < limit; ++iteration) {
    auto import = [&] {
      Tensors arguments = {b.constant({}, iteration), b.scalar(OnnxType::Bool, 1)};
      arguments.append(carried.state);
      return checkCount(node.inlineIteration("body", arguments), 1 + node.outputCount());
    };
    bool isCertain = b.isConstant(goesOn);
    if (isCertain && !isTrue(b, goesOn))
      break;
    if (!isCertain && (!carried.scans.empty() || limit > kMostUnrolled))
      b.refuseVariable(goesOn, "the number of its iterations");
    Tensors results = isCertain ? import() : importOnlyIf(b, goesOn, import);
    Tensor next = asCondition(b, results.front());
    if (!isCertain)
      for (auto [result, kept] : llvm::zip_equal(llvm::drop_begin(results), carried.state))
        result = choose(b, goesOn, result, kept);
    goesOn = isCertain ? next : goesOn & next;
    carried.advance(ArrayRef(results).drop_front());
  }
  return carried.finish(b);
}

/// A list attribute with an entry for each of `count` tensors, which is 0 by default.
static Shape readEach(Node &node, llvm::StringRef name, size_t count) {
  Shape values = node.attribute<Shape>(name).value_or(Shape(count, 0));
  if (values.size() != count)
    refuse(name, " has ", values.size(), " entries, not ", count);
  return values;
}

// The body takes (state..., a slice of each scanned input...) and gives (state..., scans...).
static Tensors scan(Node &node, ArrayRef<Tensor> inputs, llvm::StringRef directions) {
  Builder &b = node.b;
  node.ignore("body");
  int64_t count = node.integer("num_scan_inputs", 0);
  if (count < 1 || count > std::ssize(inputs))
    refuse("num_scan_inputs is ", count, ", but it has ", inputs.size(), " inputs");
  Tensors scanned(inputs.take_back(count));
  for (auto [x, axis, isBackward] : llvm::zip_equal(
           scanned, readEach(node, "scan_input_axes", count), readEach(node, directions, count))) {
    x = b.moveAxis(x, normalizeAxis(axis, x.rank()), 0);
    x = isBackward ? b.reverse(x, 0) : x;
    if (x.shape()[0] != scanned.front().shape()[0])
      refuse("its scanned inputs differ in length");
  }

  Carried carried(node, inputs.drop_back(count));
  for (int64_t step : llvm::seq(scanned.front().shape()[0])) {
    Tensors arguments = carried.state;
    for (Tensor x : scanned)
      arguments.push_back(pick(b, x, 0, step));
    carried.advance(checkCount(node.inlineIteration("body", arguments), node.outputCount()));
  }
  size_t outputs = carried.scans.size();
  for (auto [values, isBackward] :
       llvm::zip_equal(carried.scans, readEach(node, "scan_output_directions", outputs)))
    if (isBackward)
      std::ranges::reverse(values);
  return carried.finish(b, readEach(node, "scan_output_axes", outputs));
}

static Tensors importScan(Node &node) { return scan(node, node.inputs(), "scan_input_directions"); }

/// In opset 8 every tensor has a batch axis in front.
static Tensors importBatchedScan(Node &node) {
  Builder &b = node.b;
  ArrayRef<Tensor> inputs = node.inputs().drop_front();
  if (node.input(0))
    refuse("sequence_lens is not supported; export the model for opset 9 or later");
  for (Tensor x : inputs)
    if (x.rank() == 0 || x.shape()[0] == 0 || x.shape()[0] != inputs.front().shape()[0])
      refuse("its inputs must share a batch axis that is not empty");
  Carried batches(node, {});
  for (int64_t batch : llvm::seq(inputs.front().shape()[0]))
    batches.advance(
        scan(node, llvm::map_to_vector(inputs, [&](Tensor x) { return pick(b, x, 0, batch); }),
             "directions"));
  return batches.finish(b);
}

/// An optional that holds something is imported as that thing.
static Tensors importOptional(Node &node) {
  node.ignore("type");
  if (!node.input(0))
    refuse("an empty optional is not supported");
  return {node.input(0)};
}

static Tensors importOptionalHasElement(Node &node) {
  return {node.b.scalar(OnnxType::Bool, node.input(0) ? 1 : 0)};
}

llvm::ArrayRef<Operator> getControlOperators() {
  static constexpr Operator kRows[] = {
      {.op = "If",
       .since = 1,
       .import = importIf,
       .limits =
           "If the condition is not constant, both branches run, and must give the same shapes."},
      {.op = "Loop",
       .since = 1,
       .import = importLoop,
       .constantInputs = kInputs<0>,
       .limits = "It is unrolled. If a condition is not constant, all `M` iterations run, and "
                 "there may be no scan outputs."},
      {.op = "Optional", .since = 15, .import = importOptional, .limits = "It is not empty."},
      {"OptionalGetElement", 15, importOptional},
      {.op = "OptionalHasElement",
       .since = 15,
       .import = importOptionalHasElement,
       .shapeInputs = kInputs<0>},
      {.op = "Scan",
       .since = 8,
       .import = importBatchedScan,
       .limits = "It is unrolled. No `sequence_lens`."},
      {"Scan", 9, importScan},
  };
  return kRows;
}

} // namespace weft::importer
