-- Small graphs to seed the targets that read one, and the uses that a graph which was accepted must survive.
local gt = require "gtrain"
local harness = require "spec.fuzz.harness"
local repeats = require "gtrain.repeat"

local attempt = harness.attempt

local graphs = {}

local MOST_NODES_USED, MOST_NODES_RUN, MOST_ENTRIES_USED, ROWS = 400, 2e7, 4096, 2

function graphs.dense()
  return gt.sequential { input_dim = 2, gt.DenseMat { units = 2, activation = "tanh" }, gt.DenseMat { units = 1 } }
end

local function formula()
  local g = gt.graph()
  local x, a, b = g:input(2), g:param(0.5, "a"), g:param(2, "b")
  local y = gt.select(gt.less(x[1], a), (x[2] * b):sin(), gt.max(x[1], x[2]) / (b + g:random() * g:training()))
  return g:output { y, y ^ 2 - a:exp(), x[1] }
end

local function edited()
  local g = gt.sequential { input_dim = 3, gt.SparseMat { units = 3, fan_in = 2 }, gt.DenseMat { units = 2 } }
  local head = g:layer(2)
  g:tie(head:node("weights", 1, 1), head:node("weights", 2, 1))
  g:prune { head:node("weights", 3, 2) }
  g:freeze(head:node("bias", 1))
  g:connect(g:inputs()[1], head:unit(2), 0.5)
  return g
end

local function convolution()
  return gt.sequential { input_shape = { 1, 3, 3 }, gt.Conv2d { filters = 1, size = 2 }, gt.MaxPool2d { size = 2 } }
end

local function with_dots()
  local g = gt.graph()
  local x = g:input(8)
  local y = gt.DenseMat { units = 2 }(x)
  return g:output { y[1], y[2] * gt.dot(x, x) }
end

-- With the unread scan, the graph is too large for the compiler to unroll it.
local function with_repeats(is_large)
  local g, layer, usual = gt.graph(), gt.DenseMat { units = 2, activation = "gelu" }, repeats.fewest_stored_nodes
  local x = g:input { 3, 8 }
  repeats.fewest_stored_nodes = 1
  local last, outputs = gt.scan(function(state, row)
    local y = gt.map(function(a, b) return (a * b + g:random()):sin():cos():exp() end, layer(row), state)
    return y, gt.max(y)
  end, { 0, 1 }, x)
  local same = {}
  for i = 1, is_large and 500 or 0 do same[i] = x[1] end
  if is_large then
    gt.map(function(first)
      return (gt.scan(function(state, item)
        for _ = 1, 64 do state = state * item end
        return state
      end, first, same))
    end, same)
  end
  repeats.fewest_stored_nodes = usual
  return g:output { last[2], outputs[1] + outputs[3] }
end

function graphs.all()
  return { graphs.dense(), formula(), edited(), convolution(), with_dots(), with_repeats(false) }
end

function graphs.large() return with_repeats(true) end

local function entries_of(layer, name)
  local count = 1.0
  for _, size in ipairs(require("gtrain.core").state(layer).params[name].shape) do count = count * size end
  return count
end

local function use_layer(g, layer)
  local small = true
  for _, name in ipairs(layer:names()) do
    small = small and entries_of(layer, name) <= MOST_ENTRIES_USED
    if small then attempt(layer.get, layer, name) end
    attempt(layer.node, layer, name, 1, 1)
  end
  attempt(layer.unit, layer, 1)
  if small then
    attempt(layer.grow, layer, 2)
    attempt(layer.edges, layer)
    attempt(layer.prune_units, layer, { 1 })
    attempt(layer, g:inputs())
  end
  attempt(g.freeze, g, layer)
end

local function run(g)
  local size = g:size()
  local x, y = size.inputs > 0 and gt.rand { ROWS, size.inputs } or nil, gt.rand { ROWS, size.outputs }
  attempt(g.predict, g, x)
  attempt(g.step, g, x, y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 } })
  return x, y
end

---Runs, trains and edits the graph. Each call may be refused, but none may do harm.
function graphs.use(g)
  local size = g:size()
  if size.nodes > MOST_NODES_USED then
    if size.nodes < MOST_NODES_RUN and size.inputs + size.outputs < MOST_NODES_USED then run(g) end
    return
  end
  attempt(g.summary, g)
  local x, y = run(g)
  attempt(g.evaluate, g, { x = x, y = y })
  attempt(g.trace, g, x, y, "mse")
  for _, layer in ipairs(g:layers()) do use_layer(g, layer) end
  attempt(g.prune, g, { fraction = 0.5 })
  run(g)
  g:compact()
  run(g)
  -- What was accepted once is sound, so its matrices must be accepted too.
  if g:size().outputs > 0 then gt.from_matrices(g:matrices()):close() end
end

return graphs
