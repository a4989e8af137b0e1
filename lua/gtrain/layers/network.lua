-- Network: named neurons, wired by a list of edges.
local activations = require "gtrain.layers.activations"
local check = require "gtrain.check"
local core = require "gtrain.core"
local initializers = require "gtrain.layers.initializers"
local layers = require "gtrain.layers"
local nodes = require "gtrain.layers.nodes"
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
      and initializers.fill(initializer, fan_in, fan_in, fan_out)
    for k, edge in ipairs(neuron.incoming) do
      values[edge.index] = edge.weight or drawn and drawn[k]
        or initializers.check_value(initializer(edge.from.name, neuron.name), WHAT)
    end
  end
  return values
end

local function make_parameters(layer, settings)
  local net, first_values = settings.net, nil
  local weights = layer:param("weights", #net.edges, function(index)
    first_values = first_values or draw_weights(net, settings.initializer)
    return first_values[index] or false
  end)
  return weights, settings.bias and #net.units > 0 and layer:param("bias", #net.units, 0) or {}
end

local function input_values(net, x)
  local values = {}
  for i, neuron in ipairs(net.inputs) do values[neuron.name] = x[i] end
  return values
end

local function run(layer, x, settings)
  local net, g = settings.net, nodes.graph(layer)
  if #x ~= #net.inputs then check.fail("%s: expected %d inputs, got %d", layer:name(), #net.inputs, #x) end
  local edges = 0.0
  for _, neuron in ipairs(net.units) do edges = edges + #neuron.incoming end
  core.reserve(g, layer:name(), math.max(2 * edges, #net.units) * (settings.steps or 1), 0)
  local weights, bias = make_parameters(layer, settings)
  local values, units = input_values(net, x), {}
  for _ = 1, settings.steps or 1 do
    -- Without steps, a neuron reads the values of this same pass.
    local before = values
    values = settings.steps and input_values(net, x) or values
    for _, neuron in ipairs(settings.order) do
      local factors, sources, j = {}, {}, neuron.unit
      for _, edge in ipairs(neuron.incoming) do
        local weight, source = weights[edge.index], before[edge.from.name]
        if weight ~= 0 and source then factors[#factors + 1], sources[#sources + 1] = weight, source end
      end
      units[j] = nodes.unit(g, factors, sources, bias[j] or 0)
      values[neuron.name] = settings.activations[j](units[j])
    end
  end
  if #units > 0 then layer:record_units(units) end
  local y = {}
  for i, neuron in ipairs(net.outputs) do y[i] = values[neuron.name] end
  return y, values
end

---@class gtrain.NetworkOptions
---@field edges gtrain.TensorLike `{ from, to }` or `{ from, to, first weight }`. A name is a string or a number.
---@field inputs (string|number)[] The neurons that take the layer's inputs. Edges into them are absent.
---@field outputs (string|number)[]
---@field neurons? (string|number)[] All names, also those with no edge. By default, as they first appear in `edges`.
---@field activation? gtrain.Activation|table<string|number, gtrain.Activation> For all, or by name. None by default.
---@field steps? integer All neurons update together this many times, from zero, with the inputs held.
---@field initializer? gtrain.Initializer "he" by default, by each neuron's own edges. A function gets `from, to`.
---@field bias? boolean False leaves it out.
---@field name? string

---Named neurons, each `activation(bias + weighted sum)`. "weights" has one entry an edge, in order; "bias" and the
---units follow the neurons that are not inputs. A cycle needs `steps`. A call also gives every neuron's node, by name.
---@param options gtrain.NetworkOptions
---@return gtrain.layer
function network.Network(options)
  options = check.options(options, WHAT,
    { "edges", "inputs", "outputs", "neurons", "activation", "steps", "initializer", "bias", "name" })
  local net = wiring.read(options)
  local steps = options.steps ~= nil and check.integer(options.steps, WHAT .. ": steps") or nil
  local settings = {
    net = net,
    steps = steps,
    order = steps and net.units or wiring.order(net),
    activations = resolve_activations(net, options.activation),
    initializer = initializers.check(options.initializer, WHAT),
    bias = check.optional(options.bias, WHAT .. ": bias", "boolean") ~= false,
  }
  local function call(self, x) return run(self, x, settings) end
  return layers.new { kind = "Network", name = options.name, call = call, input_dim = #net.inputs }
end

return network
