// A model is refused, or imports and lowers to valid IR.

#include "Fuzzer.h"
#include "mlir/IR/Verifier.h"
#include "onnx/onnx_pb.h"
#include "weft/Import/Import.h"
#include "weft/Lowering/LowerToTE.h"

#include <random>

using namespace weft;

/// Gives each open size a value, and offers one for each small input that might decide a shape.
static ImportOptions chooseOptions(const ModelDescription &model, mlir::MLIRContext &context,
                                   unsigned seed) {
  constexpr int64_t kLongest = 16;
  std::minstd_rand random(seed);
  ImportOptions options;
  for (const std::string &symbol : model.symbols)
    options.dims[symbol] = 2;
  for (const DeclaredPort &input : model.inputs) {
    if (!input.type || isUnsigned(*input.type) || !input.axes || input.axes->size() > 1)
      continue;
    llvm::SmallVector<int64_t> shape(input.axes->size(), 0);
    if (!shape.empty())
      shape.front() = std::min(input.axes->front().size.value_or(2), kLongest);
    auto type = mlir::RankedTensorType::get(shape, getMlirType(*input.type, &context));
    std::vector<double> values(type.getNumElements());
    for (double &value : values)
      value = static_cast<int>(random() % 6) - 1;
    options.offered[input.name] = HostTensor::fromDoubles(type, values);
  }
  return options;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  InputFile file(bytes.find_first_of("#<") == 0 ? "model.onnxtxt" : "model.onnx", bytes);
  std::optional<OnnxModel> model = llvm::expectedToOptional(OnnxModel::load(file.getPath()));
  if (!model)
    return 0;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::optional<ImportedModel> imported = llvm::expectedToOptional(
      model->import(context, chooseOptions(model->describe(), context, size)));
  if (!imported)
    return 0;
  lowerToTE(*imported->module);
  if (mlir::failed(mlir::verify(*imported->module)))
    std::abort();
  return 0;
}

namespace {

/// Changes one field of a model. Changed bytes seldom parse, and so seldom reach an operator.
class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  void mutate(onnx::ModelProto &model) {
    if (onnx::OperatorSetIdProto *opset = pick(model.mutable_opset_import()); opset && oneIn(16))
      opset->set_version(1 + static_cast<int64_t>(random() % 28));
    else
      mutate(*model.mutable_graph());
  }

private:
  bool oneIn(unsigned count) { return random() % count == 0; }

  template <typename List>
  typename List::value_type *pick(List *list) {
    return list->empty() ? nullptr : list->Mutable(random() % list->size());
  }

  int64_t drawInteger() {
    constexpr int64_t kEdges[] = {
        64, 255, 4097, 1 << 20, INT32_MAX, INT32_MIN, int64_t{1} << 40, INT64_MAX, INT64_MIN};
    return oneIn(4) ? kEdges[random() % std::size(kEdges)] : static_cast<int64_t>(random() % 9) - 2;
  }

  float drawReal() {
    constexpr float kEdges[] = {0.3F, 1e-30F, 1e30F, INFINITY, NAN};
    return oneIn(2) ? kEdges[random() % std::size(kEdges)] : static_cast<float>(drawInteger());
  }

  /// Drops, repeats or changes an element.
  template <typename List, typename Change>
  void mutateList(List *list, Change change) {
    auto *element = pick(list);
    if (element && oneIn(8))
      list->RemoveLast();
    else if (element && !oneIn(8))
      change(*element);
    else
      change(*list->Add() =
                 element ? typename List::value_type(*element) : typename List::value_type());
  }

  void mutate(onnx::GraphProto &graph) {
    if (oneIn(2))
      mutateList(graph.mutable_node(), [&](onnx::NodeProto &node) { mutate(node, graph); });
    else if (onnx::TensorProto *weight = pick(graph.mutable_initializer()); weight && oneIn(2))
      mutate(*weight);
    else if (onnx::ValueInfoProto *input = pick(graph.mutable_input()))
      mutate(*input->mutable_type()->mutable_tensor_type());
    for (onnx::ValueInfoProto &output : *graph.mutable_output())
      output.clear_type();
  }

  void mutate(onnx::TypeProto::Tensor &type) {
    if (oneIn(6))
      type.set_elem_type(static_cast<int>(random() % 17));
    else
      mutateList(type.mutable_shape()->mutable_dim(),
                 [&](auto &dim) { dim.set_dim_value(drawInteger()); });
  }

  void mutate(onnx::TensorProto &tensor) {
    tensor.clear_raw_data();
    mutateList(tensor.mutable_int64_data(), [&](int64_t &value) { value = drawInteger(); });
    tensor.clear_float_data();
    for (int64_t value : tensor.int64_data())
      tensor.add_float_data(oneIn(4) ? drawReal() : static_cast<float>(value));
    tensor.clear_dims();
    if (tensor.int64_data_size() != 1 || oneIn(2))
      tensor.add_dims(tensor.int64_data_size());
  }

  void mutate(onnx::NodeProto &node, onnx::GraphProto &graph) {
    if (!oneIn(3))
      return mutateList(node.mutable_attribute(),
                        [&](onnx::AttributeProto &attribute) { mutate(attribute); });
    mutateList(oneIn(4) ? node.mutable_output() : node.mutable_input(), [&](std::string &name) {
      onnx::ValueInfoProto *input = pick(graph.mutable_input());
      name = input && !oneIn(4) ? input->name() : "";
    });
  }

  void mutate(onnx::AttributeProto &attribute) {
    if (attribute.has_g())
      mutate(*attribute.mutable_g());
    else if (attribute.has_t())
      mutate(*attribute.mutable_t());
    else if (attribute.has_f())
      attribute.set_f(drawReal());
    else if (attribute.has_i())
      attribute.set_i(drawInteger());
    else if (attribute.has_s())
      mutate(*attribute.mutable_s());
    else
      mutateList(attribute.mutable_ints(), [&](int64_t &value) { value = drawInteger(); });
  }

  static void mutate(std::string &text) {
    size_t size = text.size();
    text.resize(size + 8);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size, text.size()));
  }

  std::mt19937 random;
};

} // namespace

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t mostBytes, unsigned seed) {
  if (onnx::ModelProto model; seed % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    Mutator(seed).mutate(model);
    if (model.SerializeToArray(data, static_cast<int>(mostBytes)))
      return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, mostBytes);
}
