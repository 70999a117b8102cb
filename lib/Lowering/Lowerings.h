// What each `graph` op means. A lowering may assume that the op's result has elements.
#pragma once

#include "Body.h"

namespace weft::lowering {

// Concat.cpp
Value lower(Emitter &emit, graph::ConcatOp op);

// Elementwise.cpp
Value lower(Emitter &emit, graph::UnaryOp op);
Value lower(Emitter &emit, graph::ActivationOp op);
Value lower(Emitter &emit, graph::BinaryOp op);
Value lower(Emitter &emit, graph::CompareOp op);
Value lower(Emitter &emit, graph::SelectOp op);
Value lower(Emitter &emit, graph::CastOp op);
Value lower(Emitter &emit, graph::BitcastOp op);
Value lower(Emitter &emit, graph::ScaleShiftOp op);
Value lower(Emitter &emit, graph::IotaOp op);
Value lower(Emitter &emit, graph::BoundOp op);

// Layout.cpp
Value lower(Emitter &emit, graph::ReshapeOp op);
Value lower(Emitter &emit, graph::TransposeOp op);
Value lower(Emitter &emit, graph::BroadcastOp op);
Value lower(Emitter &emit, graph::SliceOp op);
Value lower(Emitter &emit, graph::PadOp op);
Value lower(Emitter &emit, graph::GatherOp op);
Value lower(Emitter &emit, graph::GatherElementsOp op);
Value lower(Emitter &emit, graph::GatherNDOp op);

// Reductions.cpp
Value lower(Emitter &emit, graph::MatMulOp op);
Value lower(Emitter &emit, graph::ConvOp op);
Value lower(Emitter &emit, graph::PoolOp op);
Value lower(Emitter &emit, graph::ReduceOp op);
Value lower(Emitter &emit, graph::ArgReduceOp op);
Value lower(Emitter &emit, graph::SoftmaxOp op);
Value lower(Emitter &emit, graph::NormalizeOp op);

// Scan.cpp
Value lower(Emitter &emit, graph::ScanOp op);

// Scatter.cpp
Value lower(Emitter &emit, graph::ScatterOp op);

// Sort.cpp
Value lower(Emitter &emit, graph::SortOp op);
/// What `graph.sort` gives, with `count` positions in each row.
Value sortRows(Emitter &emit, Value keys, int64_t count);

} // namespace weft::lowering
