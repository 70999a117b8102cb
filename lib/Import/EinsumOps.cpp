// Einsum, as diagonals, sums and matrix products, from left to right.

#include "Operators.h"
#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace weft::importer {
namespace {

/// An axis's letter or, for one of an ellipsis, its position from the back: -1 is the last.
using Labels = Shape;

struct Term {
  Labels select(llvm::function_ref<bool(int64_t)> keeps) const {
    return llvm::filter_to_vector(labels, keeps);
  }
  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  Shape findAxes(ArrayRef<int64_t> some) const {
    return llvm::map_to_vector(
        some, [&](int64_t label) -> int64_t { return llvm::find(labels, label) - labels.begin(); });
  }
  Shape getSizes(ArrayRef<int64_t> some) const {
    return graph::takeAxes(x.shape(), findAxes(some));
  }

  Tensor x;
  Labels labels;
};

} // namespace

/// An ellipsis stands for `elided` axes.
static Labels parseLabels(StringRef text, int64_t elided) {
  auto [before, after] = text.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    refuse("its equation has the term ", quote(text), ", but takes only letters and one ellipsis");
  Labels labels(before.bytes());
  if (text.contains("..."))
    llvm::append_range(labels, llvm::seq<int64_t>(-std::max<int64_t>(elided, 0), 0));
  llvm::append_range(labels, after.bytes());
  return labels;
}

/// Leaves each label once.
static void takeDiagonals(Builder &b, Term &term) {
  for (int64_t axis = term.x.rank() - 1; axis > 0; --axis) {
    int64_t first = term.findAxes(term.labels[axis]).front(), size = term.x.shape()[axis];
    if (first == axis)
      continue;
    if (term.x.shape()[first] != size)
      refuse("the shape ", formatList(term.x.shape()), " has no diagonal along axes ", first,
             " and ", axis);
    Tensor paired = b.moveAxis(term.x, axis, first);
    Shape shape = graph::dropAxes(paired.shape(), first);
    shape[first] *= size;
    term.x = b.slice(b.reshape(paired, shape), first, 0, size, size + 1);
    term.labels.erase(term.labels.begin() + axis);
  }
}

static void sumAllBut(Builder &b, Term &term, ArrayRef<int64_t> kept) {
  Shape axes = term.findAxes(term.select([&](int64_t l) { return !llvm::is_contained(kept, l); }));
  if (!axes.empty())
    term = {b.reduce(ReduceKind::Sum, b.widen(term.x), axes), graph::dropAxes(term.labels, axes)};
}

/// Multiplies two terms, and sums over the labels that are not `needed` later.
static Term contract(Builder &b, Term lhs, Term rhs, ArrayRef<int64_t> needed) {
  sumAllBut(b, lhs, join({needed, rhs.labels}));
  sumAllBut(b, rhs, join({needed, lhs.labels}));
  auto isNeeded = [&](int64_t label) { return llvm::is_contained(needed, label); };
  Labels batch = lhs.select([&](int64_t label) { return rhs.has(label) && isNeeded(label); });
  Labels summed = lhs.select(std::not_fn(isNeeded));
  Labels rows = lhs.select([&](int64_t label) { return !rhs.has(label); });
  Labels columns = rhs.select([&](int64_t label) { return !lhs.has(label); });

  OnnxType wide = getWideType(lhs.x.type);
  bool staysNarrow = lhs.x.type == rhs.x.type && !summed.empty();
  auto toMatrices = [&](const Term &term, ArrayRef<int64_t> down, ArrayRef<int64_t> across) {
    Tensor x = b.transpose(term.x, term.findAxes(join({batch, down, across})));
    return b.reshape(staysNarrow ? x : b.widen(x),
                     join({term.getSizes(batch), countElements(term.getSizes(down)),
                           countElements(term.getSizes(across))}));
  };
  Tensor x = toMatrices(lhs, rows, summed), y = toMatrices(rhs, summed, columns);
  Shape shape = join({lhs.getSizes(batch), lhs.getSizes(rows), rhs.getSizes(columns)});
  return {b.reshape(summed.empty() ? x * y : b.matmul(x, y, wide), shape),
          join({batch, rows, columns})};
}

static Tensors importEinsum(Node &node) {
  Builder &b = node.b;
  std::string equation = *node.attribute<std::string>("equation");
  std::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  auto texts = llvm::to_vector(llvm::split(left, ','));
  if (constexpr size_t kMostTerms = 64;
      texts.size() != node.inputs().size() || texts.size() > kMostTerms)
    refuse("its equation has ", texts.size(), " terms, but needs one for each input, and at most ",
           kMostTerms);

  std::vector<Term> terms;
  std::map<int64_t, int64_t> sizes, uses;
  for (auto [text, x] : llvm::zip_equal(texts, node.inputs())) {
    Term &term = terms.emplace_back(x, parseLabels(text, x.rank() + 3 - std::ssize(text)));
    if (std::ssize(term.labels) != x.rank())
      refuse("the term ", quote(text), " does not suit the shape ", formatList(x.shape()));
    for (auto [label, size] : llvm::zip_equal(term.labels, x.shape())) {
      int64_t &joint = sizes.try_emplace(label, size).first->second;
      joint = broadcast({joint, size}).front();
      ++uses[label];
    }
    takeDiagonals(b, term);
  }

  // Without an arrow, the result has the ellipsis, and then the letters that are used once.
  int64_t elided = sizes.empty() ? 0 : -sizes.begin()->first;
  Labels output = parseLabels(right, elided);
  if (left.size() == equation.size())
    for (auto [label, count] : uses)
      if (label < 0 || count == 1)
        output.push_back(label);
  for (int64_t label : output)
    if (!sizes.contains(label) || llvm::count(output, label) > 1)
      refuse("the result ", quote(right), " of its equation repeats a letter, or has a new one");

  for (Term &term : terms) {
    Shape repeated = term.findAxes(
        term.select([&](int64_t label) { return term.getSizes(label).front() != sizes[label]; }));
    term = {b.reshape(term.x, graph::dropAxes(term.x.shape(), repeated)),
            graph::dropAxes(term.labels, repeated)};
  }
  Term result = terms.front();
  for (size_t next : llvm::seq<size_t>(1, terms.size())) {
    Labels needed = output;
    for (const Term &later : llvm::drop_begin(terms, next + 1))
      needed.append(later.labels);
    result = contract(b, result, terms[next], needed);
  }
  sumAllBut(b, result, output);
  return {b.cast(b.transpose(result.x, result.findAxes(output)), node.input(0).type)};
}

llvm::ArrayRef<Operator> getEinsumOperators() {
  static constexpr Operator kRows[] = {{"Einsum", 12, importEinsum}};
  return kRows;
}

} // namespace weft::importer
