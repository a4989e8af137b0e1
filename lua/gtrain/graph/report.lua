-- What a graph says about itself.
local check = require "gtrain.check"
local core = require "gtrain.core"
local lists = require "gtrain.list"
local losses = require "gtrain.loss"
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
---@field kind "dense"|"sparse"|"map"|"reduce"|"pairwise"|"lookup"|"batch sum"
---@field nodes integer How many nodes it computes.
---@field lanes integer Units, rows or copies of an expression.
---@field terms integer Of its sums.
---@field sources integer Of a dense or pairwise step, and the items of a lookup step.
---@field positions integer Of a dense step: how often its weights are applied, as in a convolution.
---@field uniform boolean It runs once a step, not once a row.
---@field interpreted boolean It runs node by node.

local function describe(step)
  local text = (step.kind == "map" or step.kind == "batch sum") and counted(step.lanes, "lane")
    or ("%s into %s"):format(counted(step.terms, "term"), grouped(step.lanes))
  if step.interpreted then text = "node by node" end
  if step.kind == "dense" or step.kind == "pairwise" or step.kind == "lookup" then
    local full = (step.kind == "lookup" and 1 or step.sources) * step.lanes * step.positions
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

---@class gtrain.PlanTask
---@field kind string Such as "gemm", "spmm" or "map adjoint".
---@field operands string Where it reads and writes, as the architecture page explains.
---@field reads integer Values: for each row, unless they are batch-invariant.
---@field writes integer
---@field uniform boolean It runs once a step, not once a row.

---@class gtrain.TrainingPlan
---@field bytes integer The peak memory of a step, without the data and a device's own workspace.
---@field memory { activations: integer, parameters: integer, optimizer: integer, tables: integer } Its parts.
---@field [integer] gtrain.PlanTask

local training_plan_metatable = { __name = "gtrain.plan" }

function training_plan_metatable.__tostring(tasks)
  local rows, memory = { { "task", "kind", "" } }, tasks.memory
  for i = 1, math.min(#tasks, SHOWN_STEPS) do rows[i + 1] = { tostring(i), tasks[i].kind, tasks[i].operands } end
  return tabulate(rows, "><<") .. (#tasks > SHOWN_STEPS and ("\n... and %d more"):format(#tasks - SHOWN_STEPS) or "")
    .. ("\n%s bytes: activations %s, parameters %s, optimizer %s, tables %s"):format(grouped(tasks.bytes),
      grouped(memory.activations), grouped(memory.parameters), grouped(memory.optimizer), grouped(memory.tables))
end

local function plan_training(g, options)
  local loss = losses.check(options.loss or core.state(g).last_loss or "mse", "plan")
  local steps = lists.steps(core.state(g).output_shape) or 1
  local width = core.state(loss).kind == "cross_entropy" and steps or #g:outputs()
  if options.targets ~= nil then width = check.integer(options.targets, "plan: targets", 0) end
  local rows = options.batch_size == nil and 32 or check.integer(options.batch_size, "plan: batch_size")
  local x, y = core.zeros { 1, #g:inputs() }, width > 0 and core.zeros { 1, width } or nil
  local _, _, bound = losses.build(loss, g, x, y, "plan")
  local tasks, memory = core.plan_training(g, bound, width, rows)
  tasks.memory, tasks.bytes = memory, memory.activations + memory.parameters + memory.optimizer + memory.tables
  return setmetatable(tasks, training_plan_metatable)
end

---@class gtrain.PlanOptions
---@field training? boolean Gives the tasks of a training step, with its memory, in place of a prediction's steps.
---@field loss? gtrain.LossLike By default the last one fitted, or else "mse".
---@field batch_size? integer 32 by default.
---@field targets? integer The columns of `y`. By default labels for "cross_entropy", or else one an output.

---What will run. The list prints as a table.
---@param options? gtrain.PlanOptions
---@return gtrain.PlanStep[]|gtrain.TrainingPlan
function Graph:plan(options)
  core.check_graph(self, "plan")
  options = check.options(options, "plan", { "training", "loss", "batch_size", "targets" })
  if check.optional(options.training, "plan: training", "boolean") then return plan_training(self, options) end
  if options.loss or options.batch_size or options.targets then
    check.fail "plan: loss, batch_size and targets need training = true"
  end
  return setmetatable(core.plan(self), plan_metatable)
end

function core.graph_metatable.__tostring(g)
  if not core.is_open(g) then return "gtrain.graph (closed)" end
  local size = core.sizes(g)
  return ("gtrain.graph: %s, %s, %s, %s"):format(counted(size.inputs, "input"), counted(size.outputs, "output"),
    counted(#g:layers(), "layer"), counted(size.nodes, "node"))
end
