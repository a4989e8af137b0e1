-- LSTM and GRU, with PyTorch's formulas, order of gates and first values.
local check = require "gtrain.check"
local layers = require "gtrain.layers"
local initializers = require "gtrain.layers.initializers"
local lists = require "gtrain.list"
local nodes = require "gtrain.layers.nodes"
local repeats = require "gtrain.repeat"

local recurrent = {}

-- Each step gets the input's and the state's part of the gates, as gates x units, and gives the next state and `h`.
local function lstm_step(of_input, of_state, state)
  local z = of_input + of_state
  local c = z:at(2):sigmoid() * state:at(2) + z:at(1):sigmoid() * z:at(3):tanh()
  local h = z:at(4):sigmoid() * c:tanh()
  return { h, c }, h
end

local function gru_step(of_input, of_state, state)
  local gates = (of_input:slice(1, 2) + of_state:slice(1, 2)):sigmoid()
  local candidate = (of_input:at(3) + gates:at(1) * of_state:at(3)):tanh()
  local h = candidate + gates:at(2) * (state - candidate)
  return h, h
end

local function first_state(layer, state, shape)
  local what, count = layer:name() .. ": the state", select(2, lists.check_shape(shape, "units"))
  if state == nil then
    local zeros = {}
    for i = 1, count do zeros[i] = 0 end
    return lists.shaped(zeros, shape)
  end
  local flat, given = lists.read(state, what)
  if #flat ~= count or #given > 1 and lists.name_shape(given) ~= lists.name_shape(shape) then
    check.fail("%s must have the shape %s, got %s", what, lists.name_shape(shape), lists.name_shape(given))
  end
  return lists.shaped(flat, shape)
end

---@class gtrain.RecurrentOptions
---@field units integer The width of the state.
---@field bias? boolean False leaves it out.
---@field name? string

local function new(kind, options, cell)
  local what = "gt." .. kind
  options = check.options(options, what, { "units", "bias", "name" })
  local units = check.integer(options.units, what .. ": units")
  local has_bias = check.optional(options.bias, what .. ": bias", "boolean") ~= false
  local gates_shape, state_shape = { cell.gates, units }, cell.states > 1 and { cell.states, units } or { units }

  local function call(self, x, state)
    local g, _, width = nodes.graph(self), nodes.sequence_shape(self, x)
    nodes.reserve(self, (5.0 + width + units) * cell.gates * units)
    state = first_state(self, state, state_shape)
    local columns = cell.gates * units
    local function param(name, shape)
      local first <close> = initializers.uniform(self, name, shape, 1 / math.sqrt(units))
      return self:param(name, shape, first)
    end
    local rows = lists.new(param("weights", { width + units, columns }))
    local bias = has_bias and param("bias", { 2, columns }) or {}
    local weights = rows:slice(1, width):transpose()
    local recurrent_weights = rows:slice(width + 1, width + units):transpose()
    local last, outputs = repeats.scan(function(before, item)
      local h = cell.states > 1 and before:at(1) or before
      return cell.step(nodes.affine(g, item, weights, bias[1], 1, columns):reshape(gates_shape),
        nodes.affine(g, h, recurrent_weights, bias[2], 1, columns):reshape(gates_shape), before)
    end, state, x)
    return outputs, last
  end
  return layers.new { kind = kind, name = options.name, call = call }
end

---A long short-term memory, from `{ steps, width }` to `{ steps, units }`. `lstm(x, state)` starts from a state in
---place of zeros, and the last state is the second result. A state has the shape `{ 2, units }`: `h`, then `c`.
---"weights" is (width + units) x 4 units, and "bias" 2 x 4 units; each has the input's rows first.
---@param options gtrain.RecurrentOptions
---@return gtrain.layer
function recurrent.LSTM(options) return new("LSTM", options, { gates = 4, states = 2, step = lstm_step }) end

---A gated recurrent unit, from `{ steps, width }` to `{ steps, units }`. `gru(x, state)` starts from a list of `units`
---items in place of zeros, and the last state is the second result. "weights" is (width + units) x 3 units, and "bias"
---2 x 3 units; each has the input's rows first.
---@param options gtrain.RecurrentOptions
---@return gtrain.layer
function recurrent.GRU(options) return new("GRU", options, { gates = 3, states = 1, step = gru_step }) end

return recurrent
