// From ONNX's protocol buffers to the plain data of Model.h.
#pragma once

#include "Model.h"
#include "onnx/onnx_pb.h"
#include "llvm/Support/MemoryBuffer.h"

#include <filesystem>
#include <set>

namespace weft::importer {

using Opsets = std::map<std::string, int64_t>;

/// The folders that a file's external data may be in, and the data files mapped so far.
class ExternalFiles {
public:
  /// An empty path allows no external data. Each file that is mapped is added to `opened`.
  ExternalFiles(const std::filesystem::path &referrer, std::set<std::string> &opened);

  /// Points `tensor` at its `sizeBytes` bytes.
  void attach(TensorDef &tensor, const onnx::TensorProto &proto, size_t sizeBytes);

private:
  std::filesystem::path locate(const std::string &location) const;

  std::set<std::string> &opened;
  std::vector<std::filesystem::path> folders;
  std::map<std::string, std::shared_ptr<llvm::MemoryBuffer>> mapped;
};

/// A model's file, as it was read.
struct Source {
  /// The model's own definition of the node's operator, or null.
  const onnx::FunctionProto *findFunction(const onnx::NodeProto &node) const;

  std::filesystem::path path;
  /// That file, and the external data that converting its graphs has opened.
  mutable std::set<std::string> files;
  onnx::ModelProto proto;
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto *> functions;
};

/// The default domain has two spellings. This gives the empty one.
inline std::string getDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Opsets getOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports);

/// `owner` keeps `proto` alive.
TensorDef convertTensor(const onnx::TensorProto &proto, std::shared_ptr<const void> owner,
                        ExternalFiles &files);

GraphDef convertGraph(const onnx::GraphProto &proto, std::shared_ptr<const void> owner,
                      const Source &source, const Opsets &opsets);

} // namespace weft::importer
