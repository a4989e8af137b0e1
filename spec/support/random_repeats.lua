-- Seeded models of nested maps and scans, built with those or with the plain loops that they stand for.
local gt = require "gtrain"
local random = require "spec.support.random_graphs"
local repeats = require "gtrain.repeat"

local random_repeats = {}

local WIDTH = 8

random_repeats.loops = {}

function random_repeats.loops.map(fn, x, other)
  return gt.list(random.list(x.shape and x.shape[1] or #x, function(i) return fn(x:at(i), other and other:at(i)) end))
end

function random_repeats.loops.scan(fn, state, x)
  local outputs = {}
  for i = 1, x.shape[1] do state, outputs[i] = fn(state, x:at(i)) end
  return state, gt.list(outputs)
end

---Calls `build` while every body is stored, however small.
function random_repeats.stored(build, ...)
  local usual = repeats.fewest_stored_nodes
  local _ <close> = setmetatable({}, { __close = function() repeats.fewest_stored_nodes = usual end })
  repeats.fewest_stored_nodes = 1
  return build(...)
end

---Adds a map that nothing reads, and that is too long for the compiler to unroll the graph.
function random_repeats.make_large(g)
  local x = g:inputs()[1]
  gt.map(function(item)
    local power = item
    for _ = 1, 1000 do power = power * item end
    return power
  end, random.list(5000, function() return x end))
  return g
end

local function dense(options)
  options.input_dim, options.units = options.input_dim or WIDTH, options.units or WIDTH
  return ((options.fan_in or options.density) and gt.SparseMat or gt.DenseMat)(options):build()
end

local function params(g, count)
  return gt.list(random.list(count, function() return g:param(random.between(-1, 1)) end))
end

local function index_from(node, count) return (node:sigmoid() * (count - 0.5)):floor() + 1 end

-- Each draws its choices, and gives a function from a row to another.
local STEPS = {
  function() return dense { activation = "tanh" } end,
  function() return dense { activation = "gelu", bias = false } end,
  function() return dense { fan_in = 3, activation = "sin" } end,
  function() return dense { density = 0.9, activation = "sin" } end,
  function()
    local up, down = dense { units = 24, activation = "tanh" }, dense { input_dim = 24 }
    return function(row) return down(up(row)) end
  end,
  function() return gt.LayerNorm { eps = 0.1 } end,
  function() return gt.Softmax() end,
  function() return gt.Dropout { rate = 0.3 } end,
  function(g, is_exportable)
    local outside = random.pick(g:inputs())
    if is_exportable then return function(row) return row * outside:sin() end end
    return function(row) return row * g:random() + outside * g:normal():sin() end
  end,
  function(g) -- a weight that is computed, outside and inside
    local weights, gain = params(g, WIDTH):tanh(), g:param(0.3)
    return function(row) return row:sin() * (gt.dot(weights, row) * gain:exp()):cos() end
  end,
  function(g) -- the branch that is not taken is NaN
    local gains = params(g, WIDTH)
    return function(row)
      local roots = (row - 0.1):sqrt() * gains
      return gt.list(random.list(WIDTH, function(i) return gt.select(gt.less(0.2, row[i]), roots[i], row[i]) end))
    end
  end,
  function(g)
    local items = params(g, 3 * WIDTH):reshape { 3, WIDTH }
    return function(row) return row:sin() + gt.lookup(items, index_from(row[1], 3)) end
  end,
  function() return function(row) return row:cos() * gt.lookup(row, index_from(row[2], WIDTH)) end end,
  function() return function(row) return (row - gt.max(row + gt.list(gt.arange(WIDTH) / 97))):tanh() end end,
  function(g)
    local centres = params(g, 2 * WIDTH * WIDTH):reshape { 2 * WIDTH, WIDTH }
    return function(row)
      local distances = gt.list(random.list(2 * WIDTH, function(j) return gt.sum((row - centres:at(j)) ^ 2) end))
      return (distances:slice(1, WIDTH) - distances:slice(WIDTH + 1, 2 * WIDTH)):sin()
    end
  end,
  function() -- a product of two matrices that vary
    return function(row)
      local a = gt.list(random.list(WIDTH, function(i) return (row * (i / 4)):sin() end))
      local b, sums = a:cos():transpose(), {}
      for i = 1, WIDTH do sums[i] = gt.max(random.list(WIDTH, function(j) return gt.dot(a:at(i), b:at(j)) + j end)) end
      return gt.list(sums):sin()
    end
  end,
  function(_, is_exportable)
    return is_exportable and gt.BatchNorm {} or function(row) return row - gt.batch_mean(row):tanh() end
  end,
  function(g)
    local gain = g:param(0.7)
    return function(row) return row + (row * gain):detach():sin() end
  end,
  function(g) -- what is handed on, a number, a parameter and an outside node
    local gain, outside = g:param(0.4), random.pick(g:inputs())
    return function(row)
      return gt.list { row[8], row[1]:sin(), g:const(0.5), gain, outside, row[2], row[2], row[3] }
    end
  end,
  function() -- a long, narrow chain
    return function(row)
      local node = row[1]
      for i = 1, 70 do node = gt.sum { node, row[i % WIDTH + 1], row[2], row[3], row[4] } / 5 end
      return row:cos() + node
    end
  end,
}

local function rows_from(row, count)
  return gt.list(random.list(count, function(i) return (row * (0.4 * i)):sin() end))
end

local NESTINGS = {
  function(_, first, second) return function(row) return second(first(row)) end end,
  function(using, first, second)
    return function(row)
      local rows = using.map(first, rows_from(second(row), 3))
      return using.map(function(column) return (gt.sum(column):sin() * 0.5 + 0.1):tanh() end, rows:transpose())
    end
  end,
  function(using, first, second) -- only some of the items and outputs are needed; one that is not is NaN
    return function(row)
      local rows = using.map(second, using.map(first, rows_from(row, 4)))
      return gt.cat { rows:at(1):slice(1, 3), rows:at(3):slice(2, 6) }
    end
  end,
  function(using, first, second)
    return function(row)
      local last, outputs = using.scan(function(state, item) return first(state + item), second(state) end, row:cos(),
        rows_from(row, 3))
      return last - outputs:at(2)
    end
  end,
  function(using, first, second) -- from a constant state, of which a part is only handed on
    return function(row)
      local zeros = gt.list(random.list(WIDTH + 1, function() return row[1]:graph():const(0) end))
      local _, outputs = using.scan(function(state, item)
        local moved = first(state:slice(1, WIDTH) + item)
        return gt.cat { moved, { state[WIDTH + 1] } }, moved + state[WIDTH + 1]
      end, zeros, using.map(second, rows_from(row, 4)))
      return outputs:at(3)
    end
  end,
}

local function make_step(g, using, depth, is_exportable)
  if depth == 0 or random.chance(0.2) then
    local step = random.pick(STEPS)(g, is_exportable)
    return function(row) return step(row) end
  end
  local function inner() return make_step(g, using, depth - 1, is_exportable) end
  return random.pick(NESTINGS)(using, inner(), inner())
end

---Both kinds of `using`, which is `gt` or `loops`, give the same function and the same order of parameters.
---The predictions of an exportable one depend on neither random numbers nor other rows.
function random_repeats.model(seed, using, is_exportable)
  gt.seed(seed)
  local g = gt.graph { device = "cpu" }
  local x = g:input { 3, WIDTH }
  local first = make_step(g, using, math.random(0, 2), is_exportable)
  local second = make_step(g, using, math.random(0, 2), is_exportable)
  local y = using.map(second, using.map(dense { activation = "tanh" }, using.map(first, x)) + x)
  return g:output(random.chance(0.5) and y or y:at(2))
end

return random_repeats
