// The one place that knows how C++ is spelled: types, literals, precedence and indentation.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"

#include <string>
#include <vector>

namespace weft::cuda {

/// From loosest to tightest.
enum class Precedence { Conditional, Logical, Bitwise, Comparison, Sum, Product, Unary, Atom };

/// The outermost place in a `Nest` where everything that an expression uses is known.
enum class Place { Outer, Inner, Lane };

struct Expr {
  std::string text;
  Place place = Place::Outer;
  Precedence precedence = Precedence::Atom;
};

Expr literal(int64_t value);
/// Has exactly the attribute's type and value.
Expr literal(mlir::TypedAttr value);

Expr unary(llvm::StringRef op, const Expr &operand);
Expr binary(const Expr &lhs, llvm::StringRef op, const Expr &rhs);
Expr conditional(const Expr &condition, const Expr &then, const Expr &otherwise);
/// The same for elements of `type`.
Expr choose(mlir::Type type, const Expr &condition, const Expr &then, const Expr &otherwise);
/// Also a cast, when `callee` is a type.
Expr call(const llvm::Twine &callee, llvm::ArrayRef<Expr> arguments);
Expr braces(const llvm::Twine &type, llvm::ArrayRef<Expr> elements);
Expr subscript(const Expr &array, const Expr &index);

/// Its name in device/types.cuh, or nothing if it has none.
llvm::StringRef getTypeName(mlir::Type type);
std::string getVecName(const llvm::Twine &element, int64_t count);

/// `text` in quotes, safe inside a `//` comment whatever it holds.
std::string quote(llvm::StringRef text);

/// A sequence of statements.
class Code {
public:
  void line(const llvm::Twine &text);
  void statement(const Expr &expr);
  void assign(const Expr &target, const Expr &value);
  void declare(const llvm::Twine &type, const Expr &name);
  void define(const llvm::Twine &type, const Expr &name, const Expr &value);
  void returns(const Expr &value);
  void append(const Code &other);
  /// `constexpr type name{.field = value, ...};`
  void constant(llvm::StringRef name, llvm::StringRef type,
                llvm::ArrayRef<std::pair<llvm::StringRef, int64_t>> fields);

  /// `head {`, the indented body, then `}` and `tail`.
  void block(const llvm::Twine &head, const Code &body, const llvm::Twine &tail = "");
  void function(llvm::StringRef name, llvm::ArrayRef<std::string> parameters, const Code &body);
  /// A call as a statement, on as many lines as it needs.
  void invoke(llvm::StringRef name, llvm::ArrayRef<std::string> arguments);
  /// A closure, with `before` and `after` around it.
  void lambda(const llvm::Twine &before, const llvm::Twine &parameters, const Code &body,
              const llvm::Twine &after, llvm::StringRef captures = "=");
  /// Counts `variable` from 0 to `extent`, unrolled `unroll` times.
  void loop(llvm::StringRef type, const Expr &variable, int64_t extent, int64_t unroll,
            const Code &body);

  bool empty() const { return lines.empty(); }
  std::string str() const;

private:
  /// Writes `items` after `open`, wrapping long lines, and gives the last line unwritten.
  std::string wrap(std::string open, llvm::ArrayRef<std::string> items);

  std::vector<std::string> lines;
};

} // namespace weft::cuda
