-- Network: named neurons, wired by a list of edges.
local activations = require "gtrain.layers.activations"
local check = require "gtrain.check"
local core = require "gtrain.core"
local initializers = require "gtrain.layers.initializers"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local nodes = require "gtrain.layers.nodes"
local repeats = require "gtrain.repeat"
local synapses = require "gtrain.layers.synapses"
local wiring = require "gtrain.layers.wiring"

local network = {}

local WHAT = "gt.Network"

-- One function for each unit.
local function resolve_activations(net, activation)
  local by_name, functions = type(activation) == "table", {}
  local shared = not by_name and activations.resolve(activation, WHAT)
  for name in pairs(by_name and activation or {}) do wiring.find(net, name, "activation") end
  for j, neuron in ipairs(net.units) do
    functions[j] = shared or activations.resolve(activation[neuron.name], ("%s: neuron %s"):format(WHAT, neuron.name))
  end
  return functions
end

-- By edge; none for an edge into an input.
local function draw_weights(net, initializer)
  local values, fan_out = {}, #net.edges / (#net.inputs + #net.units)
  for _, neuron in ipairs(net.units) do
    local fan_in = #neuron.incoming
    local drawn <close> = fan_in > 0 and type(initializer) ~= "function"
      and initializers.fill(initializer, fan_in, fan_in, fan_out, "float64")
    for k, edge in ipairs(neuron.incoming) do
      values[edge.index] = edge.weight or drawn and drawn[k]
        or initializers.check_value(initializer(edge.from.name, neuron.name), WHAT)
    end
  end
  return values
end

local function make_parameters(layer, settings)
  local net, drawn = settings.net, nil
  local weights = layer:param("weights", #core.state(layer).synapses.from, function(index)
    drawn = drawn or draw_weights(net, settings.initializer)
    return drawn[index] or false
  end)
  return weights, settings.bias and #net.units > 0 and layer:param("bias", #net.units, 0) or {}
end

local function input_values(net, x)
  local values = {}
  for i, neuron in ipairs(net.inputs) do values[neuron.name] = x[i] end
  return values
end

-- The neurons' values before the first step.
local function first_values(layer, x, state, settings)
  local values, what = input_values(settings.net, x), layer:name() .. ": the state"
  if state == nil then return values end
  check.that(type(state) == "table", state, what, "the second result of an earlier call")
  if not settings.steps then check.fail("%s has no use without `steps`: no neuron reads an earlier value", what) end
  for name in pairs(state) do wiring.find(settings.net, name, "the state") end
  for _, neuron in ipairs(settings.net.units) do
    local value = state[neuron.name]
    check.that(type(value) == "number" or core.type_name(value) == "gtrain.node", value,
      ("%s of neuron %s"):format(what, neuron.name), "a node or a number")
    values[neuron.name] = value
  end
  return values
end

local function update(g, settings, before, drive, neuron)
  if not settings.update then return settings.activations[neuron.unit](drive) end
  local state = before[neuron.name] or 0
  local value = settings.update(type(state) == "number" and g:const(state) or state, drive, neuron.unit)
  check.that(lists.is_scalar(value), value, WHAT .. ": the result of update", "a node")
  return value
end

-- The wiring and the order of its units, with the edges that the layer has grown.
local function present_wiring(state, settings)
  if #state.synapses.from == state.synapses.declared then return settings.net, settings.order end
  local net = wiring.rewired(settings.net, state.synapses, synapses.present(state))
  return net, settings.steps and net.units or wiring.order(net)
end

-- Each step is recorded as a call, whose sources are all neurons.
local function record_step(layer, net, units, values)
  local sources = {}
  for i, neuron in ipairs(net.neurons) do
    local value = values[neuron.name] or false
    sources[i] = type(value) == "number" and nodes.graph(layer):const(value) or value
  end
  if #units > 0 then layers.record_call(core.state(layer), units, sources, true) end
end

-- Gives a function for one update of all neurons. That takes their values by name, which hold the step's inputs and
-- lack what is still 0, and gives the next values.
local function stepper(layer, settings)
  local g, weights, bias = nodes.graph(layer), make_parameters(layer, settings)
  local net, order = present_wiring(core.state(layer), settings)
  return function(before)
    -- Without steps, a neuron reads the values of this same pass.
    local values, units = settings.steps and {} or before, {}
    for _, neuron in ipairs(net.inputs) do values[neuron.name] = before[neuron.name] end
    for _, neuron in ipairs(order) do
      local factors, sources, j = {}, {}, neuron.unit --[[@as integer]]
      for _, edge in ipairs(neuron.incoming) do
        local weight, source = weights[edge.index], before[edge.from.name]
        if weight ~= 0 and source then factors[#factors + 1], sources[#sources + 1] = weight, source end
      end
      units[j] = nodes.unit(g, factors, sources, bias[j] or 0)
      values[neuron.name] = update(g, settings, before, units[j], neuron)
    end
    record_step(layer, net, units, before)
    return values
  end
end

local function values_of(neurons, values)
  local list = {}
  for i, neuron in ipairs(neurons) do list[i] = values[neuron.name] end
  return list
end

-- The steps after the first, one for each row of `x`.
local function scan_steps(net, step, values, x)
  local function by_name(state, inputs)
    local named = input_values(net, inputs)
    for j, neuron in ipairs(net.units) do named[neuron.name] = state[j] end
    return named
  end
  local function state_of(named)
    local state = values_of(net.units, named)
    state[#state + 1] = named[net.inputs[1].name] -- so that it is never empty
    return state
  end
  local last, outputs = repeats.scan(function(state, inputs)
    local named = step(by_name(state, inputs))
    return state_of(named), values_of(net.outputs, named)
  end, state_of(values), x)
  return by_name(last, x:at(x.shape[1])), outputs
end

-- `unit` shows the last step. The values after it are the sources of a call without units, for `connect` to find.
local function record_end(layer, settings, values, is_first)
  local state, no_units = core.state(layer), {}
  if is_first and #state.calls > 2 then state.shown_call = #state.calls // 2 end
  for j in ipairs(settings.steps and settings.net.units or {}) do no_units[j] = false end
  if #no_units > 0 then record_step(layer, settings.net, no_units, values) end
end

-- How many rows of inputs there are, if they vary in time.
local function count_rows(layer, x, settings)
  local inputs, steps = #settings.net.inputs, settings.steps or 1
  if not (x.shape and #x.shape == 2 and x.shape[2] == inputs) then
    if #x == inputs then return nil end
    check.fail("%s: expected %d inputs, got %d; inputs that vary in time need the shape { steps, %d }", layer:name(),
      inputs, #x, inputs)
  end
  local rows = nodes.sequence_shape(layer, x)
  if steps == 1 or steps == rows then return rows end
  if rows > 1 then check.fail("%s: the inputs have %d steps, but the layer has %d", layer:name(), rows, steps) end
end

local function run(layer, x, state, settings)
  local net, rows = settings.net, count_rows(layer, x, settings)
  local stored = 0.0
  for _, neuron in ipairs(net.units) do stored = stored + nodes.stored_for_dot(#neuron.incoming) end
  nodes.reserve(layer, math.max(stored, #net.units) * (rows or settings.steps or 1))
  local values, is_first = first_values(layer, x, state, settings), #core.state(layer).calls == 0
  local step = stepper(layer, settings)
  for _ = 1, not rows and settings.steps or 1 do values = step(values) end
  local y = values_of(net.outputs, values)
  if rows and rows > 1 then
    local later
    values, later = scan_steps(net, step, values, lists.new(x):slice(2, rows))
    table.move(later, 1, #later, #y + 1, y)
  end
  record_end(layer, settings, values, is_first)
  return rows and lists.shaped(y, { rows, #net.outputs }) or y, values
end

---@class gtrain.NetworkOptions
---@field edges gtrain.TensorLike `{ from, to }` or `{ from, to, first weight }`. A name is a string or a number.
---  In a tensor, the numbers name the neurons.
---@field inputs (string|number)[] The neurons that take the layer's inputs. Edges into them are absent.
---@field outputs (string|number)[]
---@field neurons? (string|number)[] All names, also those with no edge. By default, as they first appear in `edges`.
---@field activation? gtrain.Activation|table<string|number, gtrain.Activation> For all, or by name. None by default.
---@field update? fun(state: gtrain.node, drive: gtrain.node, neuron: integer): gtrain.Scalar In place of the
---  activation: a neuron's next value, from its present one, its bias plus weighted sum, and its index in "bias".
---  Create any parameters that it reads beforehand.
---@field steps? integer All neurons update together this many times, from zero.
---@field initializer? gtrain.Initializer "he" by default, by each neuron's own edges. A function gets `from, to`.
---@field bias? boolean False leaves it out.
---@field name? string

---Named neurons, each `activation(bias + weighted sum)`. "weights" has one entry an edge, in order; "bias" and the
---units follow the neurons that are not inputs. A cycle needs `steps`. A call also gives every neuron's node, by name;
---`brain(x, state)` starts from that in place of zeros, or from any table of nodes and numbers by name.
---
---A flat `x` is held over the steps. One with the shape `{ steps, inputs }` has a row for each, and gives
---`{ steps, outputs }`. The option `steps` must then be that length, or 1 for any length. Without the option, each time
---step passes through the whole network.
---@param options gtrain.NetworkOptions
---@return gtrain.layer
function network.Network(options)
  options = check.options(options, WHAT,
    { "edges", "inputs", "outputs", "neurons", "activation", "update", "steps", "initializer", "bias", "name" })
  local net = wiring.read(options)
  local steps = options.steps ~= nil and check.integer(options.steps, WHAT .. ": steps") or nil
  if check.optional(options.update, WHAT .. ": update", "function") then
    if options.activation ~= nil then check.fail("%s: update replaces the activation; give only one of them", WHAT) end
    if not steps then check.fail("%s: update needs `steps`, since it reads a neuron's earlier value", WHAT) end
  end
  local settings = {
    net = net,
    update = options.update,
    steps = steps,
    order = steps and net.units or wiring.order(net),
    activations = resolve_activations(net, options.activation),
    initializer = initializers.check(options.initializer, WHAT),
    bias = check.optional(options.bias, WHAT .. ": bias", "boolean") ~= false,
  }
  local function call(self, x, state) return run(self, x, state, settings) end
  return layers.new {
    kind = "Network", name = options.name, call = call, input_dim = #net.inputs,
    synapses = synapses.new(net, steps ~= nil),
  }
end

return network
