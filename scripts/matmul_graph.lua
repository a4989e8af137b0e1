-- A 4x4 by 4x4 product as 144 scalar nodes, built from a Conn matrix and run on the device.
local gt = require "gtrain"

local SIZE = 4
local CELLS = SIZE * SIZE
local NODES = 2 * CELLS + CELLS * SIZE + CELLS * (SIZE - 1)

local a = gt.linspace(1, CELLS, CELLS):reshape { SIZE, SIZE }
local b = gt.linspace(CELLS, 1, CELLS):reshape { SIZE, SIZE }

local conn, op_type, param_index = gt.zeros { NODES, NODES }, {}, {}

local function add_node(op, ...)
  local id = #op_type + 1
  op_type[id], param_index[id] = op, op == gt.ops.const and id or -1
  for _, feeder in ipairs { ... } do conn:set(feeder, id, 1) end
  return id
end

for _ = 1, 2 * CELLS do add_node(gt.ops.const) end -- a, then b, row by row

local products = {}
for i = 1, SIZE do
  for j = 1, SIZE do
    for k = 1, SIZE do
      products[#products + 1] = add_node(gt.ops.multiply, (i - 1) * SIZE + k, CELLS + (k - 1) * SIZE + j)
    end
  end
end

local output_ids = {}
for cell = 1, CELLS do
  local sum = products[(cell - 1) * SIZE + 1]
  for k = 2, SIZE do sum = add_node(gt.ops.add, sum, products[(cell - 1) * SIZE + k]) end
  output_ids[cell] = sum
end

local g = gt.from_matrices {
  conn = conn,
  op_type = op_type,
  param_index = param_index,
  param_values = gt.cat({ a, b }):reshape(2 * CELLS),
  input_ids = {},
  output_ids = output_ids,
}

local m = g:matrices()
print("OpType: " .. table.concat(m.op_type:totable(), " "))
print("ParamIndex: " .. table.concat(m.param_index:totable(), " "))
print(m.conn:format(50))
print("outputs: " .. table.concat(m.output_ids, " "))

local product = g:predict():reshape { SIZE, SIZE }
print(("A x B on %s:"):format(gt.device()))
print(product)
assert(product:allclose(a:matmul(b)), "the graph and matmul disagree")
