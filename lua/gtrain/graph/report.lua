-- What a graph says about itself.
local core = require "gtrain.core"
local tabulate = require "gtrain.tabulate"

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

local function grouped(count)
  return (("%d"):format(count):reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^,", ""))
end

local function counted(count, noun) return ("%s %s%s"):format(grouped(count), noun, count == 1 and "" or "s") end

---@class gtrain.Stats
---@field nodes integer
---@field edges integer Entries of Conn.
---@field params integer Trainable scalars.
---@field inputs integer
---@field outputs integer

---Counts what is live.
---@return gtrain.Stats
function Graph:stats() return core.stats(self) end

---The size of the whole graph, live or not.
---@return { nodes: integer, inputs: integer, outputs: integer, bytes: integer }
function Graph:size() return core.sizes(self) end

---A table of the layers, as text.
---@return string
function Graph:summary()
  local rows, stats = { { "#", "layer", "kind", "output", "params" } }, core.stats(self)
  for i, layer in ipairs(self:layers()) do
    local state, params = core.state(layer), 0
    for _, param in pairs(state.params) do params = params + core.block_count(self, param.block) end
    local shape = table.concat(state.output_shape or {}, " x ")
    rows[i + 1] = { tostring(i), state.name, state.kind, shape, grouped(params) }
  end
  local totals = table.concat({ counted(stats.inputs, "input"), counted(stats.outputs, "output"),
    counted(stats.params, "trainable parameter"), counted(stats.nodes, "node"), counted(stats.edges, "edge") }, ", ")
  return #rows == 1 and totals or tabulate(rows, "><<>>") .. "\n" .. totals
end

---@class gtrain.PlanStep
---@field kind "dense"|"sparse"|"map"|"reduce"
---@field nodes integer How many nodes it computes.
---@field lanes integer Units, rows or copies of an expression.
---@field terms integer Of its sums.
---@field sources integer Of a dense step.
---@field positions integer Of a dense step: how often its weights are applied, as in a convolution.
---@field uniform boolean It runs once a step, not once a row.
---@field interpreted boolean It runs node by node.

local function describe(step)
  local text = step.kind == "map" and counted(step.lanes, "lane")
    or ("%s into %s"):format(counted(step.terms, "term"), grouped(step.lanes))
  if step.interpreted then text = "node by node" end
  if step.kind == "dense" then
    local full = step.sources * step.lanes * step.positions
    text = ("%d -> %d"):format(step.sources, step.lanes)
      .. (step.positions > 1 and (" at %d positions"):format(step.positions) or "")
      .. (step.terms < full and (", %.0f%% full"):format(math.floor(100 * step.terms / full)) or "")
  end
  return step.uniform and text .. ", once a step" or text
end

local SHOWN_STEPS = 60

local plan_metatable = { __name = "gtrain.plan" }

function plan_metatable.__tostring(steps)
  local rows = { { "step", "kind", "nodes", "" } }
  for i = 1, math.min(#steps, SHOWN_STEPS) do
    rows[i + 1] = { tostring(i), steps[i].kind, grouped(steps[i].nodes), describe(steps[i]) }
  end
  if #steps == 0 then return "no steps: the outputs are inputs or constants" end
  return tabulate(rows, "><><") .. (#steps > SHOWN_STEPS and ("\n... and %d more"):format(#steps - SHOWN_STEPS) or "")
end

---What will run forward. The list prints as a table.
---@return gtrain.PlanStep[]
function Graph:plan() return setmetatable(core.plan(self), plan_metatable) end

function core.graph_metatable.__tostring(g)
  if not core.is_open(g) then return "gtrain.graph (closed)" end
  local size = core.sizes(g)
  return ("gtrain.graph: %s, %s, %s, %s"):format(counted(size.inputs, "input"), counted(size.outputs, "output"),
    counted(#g:layers(), "layer"), counted(size.nodes, "node"))
end
