-- Multi-head self-attention, with PyTorch's formulas and first values.
local check = require "gtrain.check"
local core = require "gtrain.core"
local dropout = require "gtrain.layers.dropout"
local initializers = require "gtrain.layers.initializers"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local nodes = require "gtrain.layers.nodes"
local normalize = require "gtrain.layers.normalize"
local repeats = require "gtrain.repeat"
local scalar = require "gtrain.scalar"

local attention = {}

-- Glorot's range for the three input projections as one matrix, and that of a linear layer for the output's.
local function first_weights(layer, width)
  local of_input <close> = initializers.uniform(layer, "weights", { width, 3 * width }, math.sqrt(6 / (4 * width)))
  local of_output <close> = initializers.uniform(layer, "weights", { width, width }, width ^ -0.5)
  return of_input and core.cat({ of_input, of_output }, 2)
end

-- The arguments and the result are head width x steps. A later step gets no node, in place of a masked one.
local function attend(layer, queries, keys, values, penalties, settings)
  local steps, mixed = queries.shape[2], {}
  queries, values = queries:transpose() * queries.shape[1] ^ -0.5, values:transpose()
  for step = 1, steps do
    local seen = settings.causal and step or steps
    local scores = queries:at(step):matmul(keys:slice(1, seen, 2))
    local shares = normalize.softmax(layer, penalties and scores + penalties:slice(1, seen) or scores)
    if settings.dropout > 0 then shares = dropout.apply(layer, shares, settings.dropout) end
    mixed[step] = lists.adopt(shares):matmul(values:slice(1, seen))
  end
  return lists.stack(mixed, 2)
end

-- Finite, so that a step which may see nothing gives no NaN.
local HIDDEN_SCORE = -1e30

-- In `attention(lstm(x))`, the state comes in place of the options. It starts with the last step of the sequence.
local function is_state_of(x, list, what)
  local items, shape = lists.read(x, what)
  local state, width = lists.read(list, what), shape[2]
  for i = 1, width do
    if state[i] ~= items[#items - width + i] then return false end
  end
  return true
end

-- What the mask adds to each step's score.
local function penalties_of(layer, x, options, steps)
  local what = layer:name()
  if options == nil then return nil end
  if lists.has_nodes(options) then
    if is_state_of(x, options, what) then return nil end
    check.fail("%s: a mask goes in a table, as in attention(x, { mask = mask }); if this list is a call's second " ..
      "result, put that call in parentheses", what)
  end
  local mask = check.options(options, what, { "mask" }).mask
  if mask == nil then return nil end
  local flat = lists.read(mask, what .. ": mask")
  if #flat ~= steps then check.fail("%s: the mask needs one item for each of %d steps, got %d", what, steps, #flat) end
  return scalar.select(flat, 0, HIDDEN_SCORE)
end

local function run(layer, x, options, settings)
  local g, steps, width = nodes.graph(layer), nodes.sequence_shape(layer, x)
  if width % settings.heads ~= 0 then
    check.fail("%s: the width %d cannot be shared out among %d heads", layer:name(), width, settings.heads)
  end
  local penalties = penalties_of(layer, x, options, steps)
  local for_scores = (settings.causal and 2.0 or 4.0) * steps * steps * settings.heads
  nodes.reserve(layer, 4.0 * width * width + for_scores / settings.heads)
  local first <close> = first_weights(layer, width)
  local weights = lists.new(layer:param("weights", { width, 4 * width }, first)):transpose()
  local bias = settings.bias and layer:param("bias", 4 * width, 0) or nil
  local projected = repeats.map(function(token) return nodes.affine(g, token, weights, bias, 1, 3 * width) end, x)
    :transpose():reshape { 3, settings.heads, width // settings.heads, steps }
  local function head(queries, keys, values) return attend(layer, queries, keys, values, penalties, settings) end
  local heads = repeats.map(head, projected:at(1), projected:at(2), projected:at(3))
  return repeats.map(function(token) return nodes.affine(g, token, weights, bias, 3 * width + 1, 4 * width) end,
    heads:reshape { width, steps }:transpose())
end

---@class gtrain.SelfAttentionOptions
---@field heads integer It must divide the width.
---@field causal? boolean True lets each step see only itself and those before it.
---@field bias? boolean False leaves it out.
---@field dropout? number The rate of dropout on the attention weights. 0 by default.
---@field name? string

---Scaled dot-product attention of a list with the shape `{ steps, width }` to itself, with its projections. "weights"
---(width x 4 width) and "bias" (4 width) hold those of the queries, the keys, the values and the output, side by side.
---`attention(x, { mask = real })` hides the steps whose item of `real` is 0, such as padding, from all steps.
---@param options gtrain.SelfAttentionOptions
---@return gtrain.layer
function attention.SelfAttention(options)
  local what = "gt.SelfAttention"
  options = check.options(options, what, { "heads", "causal", "bias", "dropout", "name" })
  local settings = {
    heads = check.integer(options.heads, what .. ": heads"),
    causal = check.optional(options.causal, what .. ": causal", "boolean"),
    bias = check.optional(options.bias, what .. ": bias", "boolean") ~= false,
    dropout = options.dropout == nil and 0 or check.number(options.dropout, what .. ": dropout", 0, 1),
  }
  local function call(self, x, call_options) return run(self, x, call_options, settings) end
  return layers.new { kind = "SelfAttention", name = options.name, call = call }
end

return attention
