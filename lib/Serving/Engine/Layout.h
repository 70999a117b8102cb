// How requests lie in a bundle's variants.
//
// Variants that differ only in the batch form a bucket. With `--dim batch=1,8 --dim seq=32,128
// --pad seq`, lengths 1 to 32 share one bucket, and lengths 33 to 128 another. A request is padded
// to its bucket's shape, so its answer does not depend on how long the others in its batch are.
#pragma once

#include "lib/Serving/Engine/Request.h"

namespace weft::serving {

/// Whether a symbolic size's name says that its rows are independent.
bool namesBatch(std::string_view dimName);

class Layout {
public:
  struct Port {
    std::string name;
    weft_type type;
    /// -1 where requests may differ.
    Extents shape;
    /// For each axis, the name of its size if that may be padded, or "".
    std::vector<std::string> paddedDims;
    uint64_t padBits;
  };

  struct Variant {
    /// Without batching, the whole of a request counts as one row.
    int rows;
    std::vector<Extents> inputs, outputs;
  };

  struct Bucket {
    /// Each input's shape, without any batch axis.
    std::vector<Extents> rowShapes;
    /// By increasing rows.
    std::vector<Variant> variants;
    int maxBatch;
  };

  /// A `maxBatch` above 0 is the user's word that the rows along the first axis are independent.
  /// Without one, it batches only if the axis is named as a batch, up to the largest variant.
  Layout(const weft_bundle_info &bundle, std::optional<int> maxBatch);

  /// Checks a request against the model, and fills in the fields that say where it runs.
  void admit(Request &request) const;

  size_t getFirstRowAxis() const { return maxBatch > 0 ? 1 : 0; }

  /// The smallest that holds the batch.
  const Variant &getVariant(Batch batch) const;
  /// Fills all of one of the variant's inputs.
  void gather(Batch batch, size_t port, char *to) const;
  /// Gives each request that wants it its part of one of the variant's outputs.
  void scatter(Batch batch, size_t port, const char *from) const;

  std::vector<Port> inputs, outputs;
  /// By increasing size of a row.
  std::vector<Bucket> buckets;
  /// 0 if requests are not batched.
  int maxBatch = 0;

private:
  void formBuckets(std::vector<Variant> variants);
  void orderInputs(Request &request) const;
  bool takes(const Bucket &bucket, const Request &request) const;
  [[noreturn]] void refuseShapes(const Request &request) const;
  /// Refuses inputs that disagree on it.
  int64_t getPaddedSize(const Request &request, std::string_view dim) const;
  void shapeOutputs(Request &request) const;
};

} // namespace weft::serving
