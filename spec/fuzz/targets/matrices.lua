-- gt.from_matrices. An input is signed bytes: flags, the numbers of values, inputs and outputs, the inputs' and
-- outputs' ids, and then for each node its op, its param_index and its three operands.
local graphs = require "spec.fuzz.graphs"
local gt = require "gtrain"
local harness = require "spec.fuzz.harness"

local OPERANDS, CONN, DENSE, TRAINABLE, EXTRA_EDGES = 1, 2, 4, 8, 16
local NODE_BYTES, MOST_NODES = 5, 126
local EXTREMES = { [127] = 0x7fffffff, [-128] = -0x80000000 }

local function spell(m, flags)
  local bytes = { flags, #m.param_values, #m.input_ids, #m.output_ids }
  local function add(list) table.move(list, 1, #list, #bytes + 1, bytes) end
  add(m.input_ids)
  add(m.output_ids)
  for node = 1, #m.op_type do add { m.op_type[node], m.param_index[node], table.unpack(m.operands[node]:totable()) } end
  return string.pack(("b"):rep(#bytes), table.unpack(bytes))
end

local function seeds()
  local all = {}
  for _, g in ipairs(graphs.all()) do
    for _, flags in ipairs { OPERANDS, OPERANDS | CONN | TRAINABLE, CONN, CONN | DENSE } do
      if g:size().nodes <= MOST_NODES then all[#all + 1] = spell(g:matrices(), flags) end
    end
  end
  return all
end

local function conn_of(operands, flags)
  local size, edges = #operands, {}
  for node, row in ipairs(operands) do
    for which, id in ipairs(row) do
      local repeats = which > 1 and id == row[1] or which > 2 and id == row[2]
      if id ~= 0 and (not repeats or flags & EXTRA_EDGES ~= 0) then edges[#edges + 1] = { id, node } end
    end
  end
  local conn = harness.attempt(gt.conn, size, edges)
  return conn and flags & DENSE ~= 0 and conn:todense() or conn
end

local function parse(input)
  local at = 1
  local function take(count)
    local list = {}
    for i = 1, count do
      local number = at <= #input and string.unpack("b", input, at) or 0
      list[i], at = EXTREMES[number] or number, at + 1
    end
    return list
  end
  local flags, values, inputs, outputs = table.unpack(take(4))
  local m = { op_type = {}, param_index = {}, param_values = gt.rand(values & 0x7f) }
  local operands = {}
  m.input_ids = take(inputs & 0x7f)
  m.output_ids = take(outputs & 0x7f)
  for node = 1, (#input - at + 1) // NODE_BYTES do
    m.op_type[node], m.param_index[node] = table.unpack(take(2))
    operands[node] = take(3)
  end
  m.operands = flags & OPERANDS ~= 0 and operands or nil
  m.conn = flags & CONN ~= 0 and conn_of(operands, flags) or nil
  m.trainable = flags & TRAINABLE ~= 0 and m.param_values:map(function(value) return value // 0.5 end) or nil
  return m
end

local function run(input)
  local g <close> = harness.attempt(gt.from_matrices, parse(input))
  if g then graphs.use(g) end
end

return { seeds = seeds, run = run }
