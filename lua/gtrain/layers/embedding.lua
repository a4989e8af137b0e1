-- A table of vectors, read by label.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local lookups = require "gtrain.lookup"
local nodes = require "gtrain.layers.nodes"
local repeats = require "gtrain.repeat"

local embedding = {}

local PROJECTS = {} -- as the second argument of a call

local function check_vectors(x, dim)
  local _, shape = lists.read(x, "project")
  if shape[#shape] ~= dim then
    check.fail("project: the last dimension must be %d, but the shape is %s", dim, lists.name_shape(shape))
  end
  return shape
end

local function project(layer, x, shape, weights)
  local count, dim, rows = #weights, #weights[1], lists.new(weights)
  local function scores_of(item) return nodes.affine(nodes.graph(layer), item, rows, nil, 1, count) end
  shape[#shape] = count
  return lists.shaped(repeats.map(scores_of, lists.new(x, { -1, dim })), shape)
end

local function column_of(g, block, d, count, dim)
  local column = core.block_list(g, block, d, count, dim)
  if column then return column end
  column = {}
  for k = 1, count do column[k] = core.block_node(g, block, (k - 1) * dim + d) or 0 end
  return column
end

-- One column at a time, since a list of all weights would take as much memory as the graph needs for them.
local function look_up(layer, labels, block, count, dim)
  local g, found = nodes.graph(layer), {}
  for d = 1, dim do found[d] = lookups.lookup(column_of(g, block, d, count, dim), labels) end
  local _, shape = lists.read(labels, layer:name())
  shape[#shape + 1] = dim
  return lists.shaped(lists.join(found, #labels, layer:name()), shape)
end

---@class gtrain.EmbeddingOptions
---@field count integer How many labels there are.
---@field dim integer The length of each one's vector.
---@field initializer? gtrain.Initializer By default the standard normal.
---@field name? string

---Gives the vector of each label, which is a whole number from 1 to `count`: from n labels to the shape `{ n, dim }`.
---"weights" is count x dim.
---@param options gtrain.EmbeddingOptions
---@return gtrain.layer
function embedding.Embedding(options)
  local what = "gt.Embedding"
  options = check.options(options, what, { "count", "dim", "initializer", "name" })
  local shape = { check.integer(options.count, what .. ": count"), check.integer(options.dim, what .. ": dim") }

  local function call(self, x, purpose)
    local vectors_shape = purpose == PROJECTS and check_vectors(x, shape[2])
    local is_first = #self:names() == 0
    if is_first then nodes.reserve(self, 2.0 * shape[1] * shape[2]) end
    local initializer = options.initializer or is_first and core.randn(shape) or nil
    if vectors_shape then return project(self, x, vectors_shape, self:param("weights", shape, initializer)) end
    local block = layers.param_block(self, "weights", shape, initializer)
    return look_up(self, nodes.map(self, x, function(label) return label end), block, shape[1], shape[2])
  end
  return layers.new { kind = "Embedding", name = options.name, call = call }
end

---@class gtrain.layer
local Layer = layers.Layer

---Of an Embedding: the output layer that is tied to it. Each vector of `dim` items in `x` becomes its dot product with
---every label's vector.
---@param x gtrain.Nodes
---@return gtrain.list
function Layer:project(x)
  local state = layers.state(self, "project")
  if state.kind ~= "Embedding" then check.fail("project: the layer %s is not an Embedding", self:name()) end
  local own_shape = state.output_shape
  local scores = self(x, PROJECTS)
  state.output_shape = own_shape or state.output_shape
  return scores
end

return embedding
