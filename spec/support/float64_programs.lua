-- Graphs that have every op and every kind of task, for the specs of float64.
local float64 = require "spec.support.float64"
local gt = require "gtrain"
local random = require "spec.support.random_graphs"

local dense, erf = float64.dense, float64.erf

local function sigmoid(x) return 1 / (1 + math.exp(-x)) end

local function tanh(x) return 2 * sigmoid(2 * x) - 1 end

local function method(name) return function(a) return a[name](a) end end

-- Each has its node, and then its value and its slopes by a and b in Lua.
local OPS = {
  { function(a, b) return a + b end, function(a, b) return a + b, 1, 1 end },
  { function(a, b) return a - b end, function(a, b) return a - b, 1, -1 end },
  { function(a, b) return a * b end, function(a, b) return a * b, b, a end },
  { function(a, b) return a / b end, function(a, b) return a / b, 1 / b, -a / b ^ 2 end },
  { function(a, b) return b ^ a end, function(a, b) return b ^ a, b ^ a * math.log(b), a * b ^ (a - 1) end },
  { function(a, b) return a % b end, function(a, b) return a % b, 1, -(a // b) end },
  { function(a) return -a * 0.1 end, function(a) return -a * 0.1, -0.1 end },
  { gt.max, function(a, b) return math.max(a, b), a > b and 1 or 0, a > b and 0 or 1 end },
  { gt.min, function(a, b) return math.min(a, b), a < b and 1 or 0, a < b and 0 or 1 end },
  { function(a, b) return gt.select(gt.less(a, 0), a, b) end, function(a, b)
    return a < 0 and a or b, a < 0 and 1 or 0, a < 0 and 0 or 1
  end },
  { function(_, b) return b:log() end, function(_, b) return math.log(b), 0, 1 / b end },
  { function(_, b) return b:sqrt() end, function(_, b) return math.sqrt(b), 0, 0.5 / math.sqrt(b) end },
  { function(_, b) return b:log1p() end, function(_, b) return math.log(1 + b), 0, 1 / (1 + b) end },
  { method "exp", function(a) return math.exp(a), math.exp(a) end },
  { method "expm1", function(a) return math.exp(a) - 1, math.exp(a) end },
  { method "abs", function(a) return math.abs(a), a < 0 and -1 or 1 end },
  { method "sin", function(a) return math.sin(a), math.cos(a) end },
  { method "cos", function(a) return math.cos(a), -math.sin(a) end },
  { method "tan", function(a) return math.tan(a), 1 / math.cos(a) ^ 2 end },
  { method "atan", function(a) return math.atan(a), 1 / (1 + a * a) end },
  { method "tanh", function(a) return tanh(a), 1 - tanh(a) ^ 2 end },
  { method "sigmoid", function(a) return sigmoid(a), sigmoid(a) * sigmoid(-a) end },
  { method "relu", function(a) return math.max(a, 0), a > 0 and 1 or 0 end },
  { method "softplus", function(a) return math.log(1 + math.exp(a)), sigmoid(a) end },
  { method "erf", function(a) return erf(a), 2 / math.sqrt(math.pi) * math.exp(-a * a) end },
  { method "floor", function(a) return a // 1, 0 end },
  { method "detach", function(a) return a, 0 end },
}

local PAIRS = random.list(19, function(i) return { 0.21 * i - 2.03, 0.3 + 0.11 * (7 * i % 19) } end)

-- An output for each op. Each operand has a parameter of its own added, at 0, which collects its slope.
local function every_op(options)
  local g, outputs = gt.graph(options), {}
  local x = g:input(2)
  for k, op in ipairs(OPS) do outputs[k] = op[1](x[1] + g:param(0), x[2] + g:param(0)) end
  return g:output(outputs)
end

local function values_of_ops(rows)
  return random.list(#rows, function(i)
    return random.list(#OPS, function(k) return (OPS[k][2](table.unpack(rows[i]))) end)
  end)
end

local function through(inputs, ...)
  local steps = { ... }
  return function(g)
    local x = g:input(inputs)
    for _, step in ipairs(steps) do x = step(x, g) end
    return g:output(x)
  end
end

local function matrix_product(x)
  return random.list(81, function(at)
    local i, j = (at - 1) // 9, (at - 1) % 9
    return gt.sum(random.list(11, function(k) return x[11 * i + k] * x[99 + 9 * (k - 1) + j + 1] end))
  end)
end

local function distances(x, g)
  return random.list(17, function()
    return gt.sum(random.list(#x, function(j) return (x[j] - g:param(random.between(-1, 1))) ^ 2 end)) / 64
  end)
end

local function long_chain(x, g)
  local node = x[1]
  for i = 1, 400 do node = (node * g:param(0.9) + x[i % #x + 1]):sin() end
  return { node }
end

-- Each has a task that a training step must have, and makes the builder of such a graph.
local TASKS = {
  { "gemm", function() return through(37, dense(67, "gelu"), dense(19)) end },
  { "spmm", function() return through(70, dense(70), gt.SparseMat { units = 90, fan_in = 3 }) end },
  { "pairwise", function() return through(3, dense(25, "tanh"), distances) end },
  { "batched gemm", function() return through(3, dense(198, "tanh"), matrix_product) end },
  { "gather", function()
    return through(5, function(x) return random.list(5, function(i) return (x[i] * 9):floor() % 7 + 1 end) end,
      gt.Embedding { count = 7, dim = 3 })
  end },
  { "batch sum", function() return through(5, dense(7), gt.BatchNorm {}) end },
  { "min or max", function()
    return through({ 2, 6, 6 }, gt.Conv2d { filters = 3, size = 3 }, gt.LayerNorm {}, gt.Softmax {})
  end },
  { "interpret", function() return through(3, long_chain) end },
}

return {
  OPS = OPS, PAIRS = PAIRS, every_op = every_op, values_of_ops = values_of_ops, TASKS = TASKS,
}
