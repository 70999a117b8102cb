"""Prints a stack of recurrent layers in ONNX's text syntax, with weights made by formulas."""

import argparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("operator", choices=["RNN", "GRU", "LSTM"])
for name, default in {"layers": 3, "size": 64, "steps": 10, "batch": 1}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--direction", default="forward", help="of every other layer")
args = parser.parse_args()

rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[args.operator] * args.size
sequence = f"float[{args.steps},{args.batch},{args.size}]"
print('<ir_version: 8, opset_import: ["" : 17]>')
print(f"stack ({sequence} x0) => ({sequence} x{args.layers})")
print(f"<int64[3] shape = {{1, {rows}, {args.size}}}, int64[1] one = {{1}},")
print(f" float step = {{1}}, float count = {{{rows * args.size}}}, float zero = {{0}}> {{")
print("  flat = Range(zero, count, step)")
print("  angles = Reshape(flat, shape)")
for n in range(args.layers):
    direction = args.direction if n % 2 else "forward"
    for name, function in ((f"w{n}", "Sin"), (f"r{n}", "Cos")):
        print(f"  {name}_wave = {function}(angles)")
        print(f"  {name}_scale = Constant<value_float = {(n + 2) / args.size:f}>()")
        print(f"  {name} = Mul({name}_wave, {name}_scale)")
    options = f'hidden_size = {args.size}, direction = "{direction}"'
    print(f"  y{n} = {args.operator}<{options}>(x{n}, w{n}, r{n})")
    print(f"  x{n + 1} = Squeeze(y{n}, one)")
print("}")
