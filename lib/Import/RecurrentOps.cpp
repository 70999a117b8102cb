// RNN, GRU and LSTM. Each is one `te.recur` for each direction, around its cell's equations.
//
// Every gate has products of its own, so a cell is element-wise in all but those. What does not
// depend on the state, such as the products of the input, stays outside the recurrence.

#include "Operators.h"
#include "llvm/ADT/StringExtras.h"

namespace weft::importer {

using graph::ActivationKind;
using enum graph::BinaryKind;

namespace {

enum Input : uint8_t { X, W, R, Bias, Lengths, InitialHidden, InitialCell, Peepholes };

using Activation = std::function<Tensor(Tensor)>;

/// Hands out the numbers of a list attribute in order.
class Parameters {
public:
  Parameters(Node &node, llvm::StringRef name)
      : name(name),
        values(node.attribute<std::vector<float>>(name).value_or(std::vector<float>())) {}

  float take(llvm::StringRef function, std::optional<float> fallback = std::nullopt) {
    if (next < values.size())
      return values[next++];
    if (!fallback)
      refuse("its activation ", function, " needs a value in ", name);
    return *fallback;
  }

private:
  llvm::StringRef name;
  std::vector<float> values;
  size_t next = 0;
};

Activation readActivation(Builder &b, llvm::StringRef name, Parameters &alphas, Parameters &betas) {
  auto is = [&](llvm::StringRef known) { return name.equals_insensitive(known); };
  auto apply = [&](ActivationKind kind, float alpha = 1, float beta = 1) -> Activation {
    return [=, &b](Tensor x) { return b.activate(kind, x, alpha, beta); };
  };
  if (is("Sigmoid"))
    return apply(ActivationKind::Sigmoid);
  if (is("Tanh"))
    return [&b](Tensor x) { return b.unary(UnaryKind::Tanh, x); };
  if (is("Relu"))
    return apply(ActivationKind::Relu);
  if (is("Softsign"))
    return apply(ActivationKind::Softsign);
  if (is("Softplus"))
    return apply(ActivationKind::Softplus);
  if (is("LeakyRelu"))
    return apply(ActivationKind::LeakyRelu, alphas.take(name, 0.01F));
  if (is("Elu"))
    return apply(ActivationKind::Elu, alphas.take(name, 1));
  if (is("HardSigmoid"))
    return apply(ActivationKind::HardSigmoid, alphas.take(name, 0.2F), betas.take(name, 0.5F));
  if (is("ThresholdedRelu"))
    return [&b, alpha = alphas.take(name, 1)](Tensor x) {
      return b.select(b.compare(Predicate::Gt, x, alpha), x, b.scalar(x.type, 0));
    };
  if (is("Affine"))
    return [&b, alpha = alphas.take(name), beta = betas.take(name)](Tensor x) {
      return b.binary(Add, b.binary(Mul, x, alpha), beta);
    };
  if (is("ScaledTanh"))
    return [&b, alpha = alphas.take(name), beta = betas.take(name)](Tensor x) {
      return b.binary(Mul, b.unary(UnaryKind::Tanh, b.binary(Mul, x, beta)), alpha);
    };
  refuse("its activation ", quote(name), " is not one that ONNX defines");
}

/// What the three operators share. Tensors are [steps, batch, size], in the order in which the
/// current direction takes its steps, and 16-bit floats are widened.
class Layer {
public:
  using Cell = llvm::function_ref<Tensors(llvm::ArrayRef<Tensor> states)>;

  Layer(Node &node, int64_t gates, llvm::ArrayRef<std::string> defaultActivations);

  /// Gives the node's outputs: the first state at every step, and each state's last value.
  Tensors run(llvm::ArrayRef<Input> initialStates, Cell cell);

  /// A gate's sum, and its halves: from the input, and from `state`. Each has its bias.
  Tensor sum(int64_t gate, Tensor state);
  Tensor fromInput(int64_t gate) { return addBias(multiply(x, W, gate), {gate}); }
  Tensor fromState(int64_t gate, Tensor state) {
    return addBias(multiply(state, R, gate), {gates + gate});
  }
  Tensor addPeephole(Tensor sum, int64_t gate, Tensor cell);

  Tensor activate(size_t which, Tensor value) const {
    return activations[direction * activations.size() / directions + which](value);
  }
  Tensor activateGate(size_t which, Tensor sum) const;

private:
  void checkShape(Input input, llvm::StringRef name, ShapeRef shape) const;
  void readActivations(llvm::ArrayRef<std::string> defaults);
  /// The current direction's `part`th run of `size` rows of `input`.
  Tensor getPart(Input input, int64_t part);
  Tensor multiply(Tensor value, Input weights, int64_t gate);
  Tensor addBias(Tensor value, ShapeRef parts);
  /// Converts between the order of time and that of the current direction.
  Tensor orient(Tensor value);
  /// Exchanges the first two axes if the batch comes first.
  Tensor arrange(Tensor value) { return isBatchFirst ? b.transpose(value, {1, 0, 2}) : value; }
  Tensor readLengths();

  Node &node;
  Builder &b;
  enum Order : uint8_t { Forward, Reverse, Bidirectional } order;
  bool isBatchFirst;
  std::optional<float> clip;
  int64_t gates, directions, direction = 0, steps = 0, batch = 0, size = 0;
  std::vector<Activation> activations;
  Tensor x;
};

Layer::Layer(Node &node, int64_t gates, llvm::ArrayRef<std::string> defaultActivations)
    : node(node), b(node.b),
      order(static_cast<Order>(node.choice("direction", {"forward", "reverse", "bidirectional"}))),
      isBatchFirst(node.flag("layout")), clip(node.attribute<float>("clip")), gates(gates),
      directions(order == Bidirectional ? 2 : 1) {
  ShapeRef sequence = node.input(X).shape(), recurrent = node.input(R).shape();
  if (sequence.size() != 3 || recurrent.size() != 3)
    refuse("X and R must have three axes, and have the shapes ", formatList(sequence), " and ",
           formatList(recurrent));
  if (clip && *clip <= 0)
    refuse("its clip must be positive");
  steps = sequence[isBatchFirst ? 1 : 0];
  batch = sequence[isBatchFirst ? 0 : 1];
  size = recurrent[2];
  if (int64_t given = node.integer("hidden_size", size); given != size)
    refuse("its hidden_size is ", given, ", but R has the shape ", formatList(recurrent));
  Shape state = isBatchFirst ? Shape{batch, directions, size} : Shape{directions, batch, size};
  checkShape(W, "W", {directions, gates * size, sequence[2]});
  checkShape(R, "R", {directions, gates * size, size});
  checkShape(Bias, "B", {directions, 2 * gates * size});
  checkShape(Lengths, "sequence_lens", {batch});
  checkShape(InitialHidden, "initial_h", state);
  checkShape(InitialCell, "initial_c", state);
  checkShape(Peepholes, "P", {directions, 3 * size});
  readActivations(defaultActivations);
}

void Layer::checkShape(Input input, llvm::StringRef name, ShapeRef shape) const {
  if (Tensor given = node.input(input); given && given.shape() != shape)
    refuse(name, " has the shape ", formatList(given.shape()), ", not ", formatList(shape));
}

void Layer::readActivations(llvm::ArrayRef<std::string> defaults) {
  size_t count = directions * defaults.size();
  auto names = node.attribute<std::vector<std::string>>("activations");
  // RNN's own default names two, whatever the direction.
  if (names && names->size() != count && (defaults.size() != 1 || names->size() != 2))
    refuse("it names ", names->size(), " activations, and needs ", count);
  Parameters alphas(node, "activation_alpha"), betas(node, "activation_beta");
  for (size_t index : llvm::seq(count))
    activations.push_back(readActivation(
        b, names ? (*names)[index] : defaults[index % defaults.size()], alphas, betas));
}

Tensor Layer::getPart(Input input, int64_t part) {
  Tensor rows = b.slice(b.slice(node.input(input), 0, direction, 1), 1, part * size, size);
  return b.widen(b.reshape(rows, rows.shape().drop_front()));
}

Tensor Layer::multiply(Tensor value, Input weights, int64_t gate) {
  return b.matmul(value, b.transpose(getPart(weights, gate), {1, 0}), value.type);
}

Tensor Layer::addBias(Tensor value, ShapeRef parts) {
  if (!node.input(Bias))
    return value;
  Tensor bias = getPart(Bias, parts.front());
  for (int64_t part : parts.drop_front())
    bias = b.binary(Add, bias, getPart(Bias, part));
  return b.binary(Add, value, bias);
}

Tensor Layer::sum(int64_t gate, Tensor state) {
  Tensor ofInput = multiply(x, W, gate);
  return addBias(b.binary(Add, ofInput, multiply(state, R, gate)), {gate, gates + gate});
}

Tensor Layer::addPeephole(Tensor sum, int64_t gate, Tensor cell) {
  return node.input(Peepholes) ? b.binary(Add, sum, b.binary(Mul, cell, getPart(Peepholes, gate)))
                               : sum;
}

Tensor Layer::activateGate(size_t which, Tensor sum) const {
  return activate(which, clip ? b.binary(Min, b.binary(Max, sum, -*clip), *clip) : sum);
}

Tensor Layer::orient(Tensor value) {
  return order == Reverse || direction == 1 ? b.reverse(value, 0) : value;
}

/// As [batch, 1].
Tensor Layer::readLengths() {
  return node.input(Lengths) ? b.lay(b.bound(node.input(Lengths), steps + 1), 0, 2) : Tensor();
}

Tensors Layer::run(llvm::ArrayRef<Input> initialStates, Cell cell) {
  Tensor sequence = arrange(b.widen(node.input(X))), lengths = readLengths();
  Tensor zero = b.scalar(sequence.type, 0);
  auto zeroUnless = [&](Tensor condition, Tensor value) {
    return condition ? b.select(condition, value, zero) : value;
  };
  // As in ONNX Runtime, an empty sequence ends in zeros, whatever its initial state.
  Tensor isNotEmpty = lengths ? b.compare(Predicate::Gt, lengths, 0) : Tensor();

  std::vector<Tensors> outputs(1 + initialStates.size());
  for (direction = 0; direction < directions; ++direction) {
    x = orient(sequence);
    // The steps past a sequence's end keep its state. Going backward, they come first.
    Tensor isInside;
    if (lengths)
      isInside = b.compare(Predicate::Lt, orient(b.reshape(b.iota(steps), {steps, 1, 1})), lengths);

    auto initial = llvm::map_to_vector(initialStates, [&](Input input) {
      if (!node.input(input))
        return b.expand(zero, {batch, size});
      return b.widen(
          b.reshape(b.slice(arrange(node.input(input)), 0, direction, 1), {batch, size}));
    });
    Tensors states = b.recur(steps, initial, [&](llvm::ArrayRef<Tensor> before) {
      Tensors after = cell(before);
      for (auto [next, kept] : llvm::zip_equal(after, before))
        next = isInside ? b.select(isInside, next, kept) : next;
      return after;
    });

    outputs[0].push_back(orient(zeroUnless(isInside, states[0])));
    for (auto [finals, state] : llvm::zip_equal(llvm::drop_begin(outputs), states))
      finals.push_back(steps > 0 ? zeroUnless(isNotEmpty, b.slice(state, 0, steps - 1, 1))
                                 : b.expand(zero, {1, batch, size}));
  }

  Tensor all = stack(b, outputs[0], 1);
  Tensors results = {isBatchFirst ? b.transpose(all, {2, 0, 1, 3}) : all};
  for (const Tensors &finals : llvm::drop_begin(outputs))
    results.push_back(arrange(b.concat(finals, 0)));
  for (Tensor &result : results)
    result = b.cast(result, node.input(X).type);
  return results;
}

} // namespace

static Tensors importRNN(Node &node) {
  Layer layer(node, 1, {"Tanh"});
  return layer.run({InitialHidden}, [&](llvm::ArrayRef<Tensor> states) -> Tensors {
    return {layer.activateGate(0, layer.sum(0, states[0]))};
  });
}

static Tensors importGRU(Node &node) {
  enum Gate : uint8_t { Update, Reset, Candidate };
  Builder &b = node.b;
  bool resetsProduct = node.integer("linear_before_reset", 0) != 0;
  Layer layer(node, 3, {"Sigmoid", "Tanh"});
  return layer.run({InitialHidden}, [&](llvm::ArrayRef<Tensor> states) -> Tensors {
    Tensor hidden = states[0];
    Tensor update = layer.activateGate(0, layer.sum(Update, hidden));
    Tensor reset = layer.activateGate(0, layer.sum(Reset, hidden));
    Tensor sum;
    if (resetsProduct) {
      sum = layer.fromInput(Candidate);
      sum = b.binary(Add, b.binary(Mul, reset, layer.fromState(Candidate, hidden)), sum);
    } else {
      sum = layer.sum(Candidate, b.binary(Mul, reset, hidden));
    }
    Tensor share = b.binary(Sub, b.scalar(update.type, 1), update);
    Tensor fresh = b.binary(Mul, share, layer.activateGate(1, sum));
    return {b.binary(Add, fresh, b.binary(Mul, update, hidden))};
  });
}

static Tensors importLSTM(Node &node) {
  enum Gate : uint8_t { In, Out, Forget, Candidate };
  Builder &b = node.b;
  bool isCoupled = node.flag("input_forget");
  Layer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"});
  return layer.run({InitialHidden, InitialCell}, [&](llvm::ArrayRef<Tensor> states) -> Tensors {
    Tensor hidden = states[0], cell = states[1];
    auto open = [&](Gate gate) {
      return layer.activateGate(0, layer.addPeephole(layer.sum(gate, hidden), gate, cell));
    };
    Tensor in = open(In);
    Tensor kept =
        b.binary(Mul, isCoupled ? b.binary(Sub, b.scalar(in.type, 1), in) : open(Forget), cell);
    cell =
        b.binary(Add, kept, b.binary(Mul, in, layer.activateGate(1, layer.sum(Candidate, hidden))));
    Tensor out = open(Out);
    return {b.binary(Mul, out, layer.activate(2, cell)), cell};
  });
}

llvm::ArrayRef<Operator> getRecurrentOperators() {
  static constexpr Operator kRows[] = {
      {"GRU", 7, importGRU},
      {"LSTM", 7, importLSTM},
      {"RNN", 7, importRNN},
  };
  return kRows;
}

} // namespace weft::importer
