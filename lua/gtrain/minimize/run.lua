-- One graph's minimization. The core iterates; this does what happens between its calls.
local check = require "gtrain.check"
local core = require "gtrain.core"
local data = require "gtrain.fit.data"
local selection = require "gtrain.selection"
local terms = require "gtrain.terms"

---@class gtrain.MinimizeResult
---@field converged boolean
---@field reason string Why it ended.
---@field iterations integer
---@field loss number
---@field errors? table<gtrain.node, number> For "lm": the standard error of each parameter that could move. These are
---  the roots of the diagonal of s²(JᵀJ)⁻¹, where s² is the sum of squares over the degrees of freedom, so row weights
---  are relative. An error is infinite if the data does not determine the parameter, and NaN without degrees of
---  freedom.

---Also the request that `core.minimize` takes, and answers in the fields from `has_run` on.
---@class gtrain.minimize.Run
---@field graph gtrain.graph
---@field view? gtrain.ends.View
---@field encoding? table
---@field result? gtrain.MinimizeResult Once it has ended.
---@field private data any
---@field private settings table
---@field private list gtrain.term.Term[]
---@field private method? string
---@field private draws? integer
---@field private drawn_at? integer The iteration at which a function last gave the data.
---@field private minimizer? userdata
---@field private terms table[]
---@field private groups? userdata
---@field private key integer
---@field private last_iteration integer
---@field private is_last boolean Whether the run is over once it ends or reaches `last_iteration`.
---@field has_run? boolean
---@field iterations integer
---@field loss number
---@field notice? string Why it runs slower than it could.
---@field private has_ended boolean
---@field private converged boolean
---@field private reason? string
---@field private failure? string
local Run = {}
Run.__index = Run

local WHAT, NONE = "minimize", {}

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param examples gtrain.Data|fun(draw: integer): gtrain.Data
---@param settings table
---@return gtrain.minimize.Run
function Run.new(g, view, examples, settings)
  return setmetatable({ graph = g, view = view, data = examples, settings = settings, list = {}, iterations = 0 }, Run)
end

---Also lets go of the data's copies, since a population keeps its runs until the last has ended.
function Run:close()
  for _, term in ipairs(self.list) do term:release() end
  if self.minimizer then core.close_minimizer(self.minimizer) end
  self.list, self.terms, self.minimizer = NONE, NONE, nil
end

Run.__close = Run.close

-- Data that does not fit stays on the host, and goes over in parts at each pass.
local function placed(tensor, device)
  if not tensor or tensor:device() == device then return tensor end
  local fits, copy = pcall(tensor.to, tensor, device)
  if copy == "interrupted!" then error(copy, 0) end
  return fits and copy or tensor
end

---@private
function Run:describe_terms(has_new_data)
  local device, described = core.settings(self.graph), {}
  for _, term in ipairs(self.list) do
    local dtype = term.dtype
    term:bind(self.graph)
    has_new_data = has_new_data or term.dtype ~= dtype
    if term.weight > 0 then
      local x, y, description = term:alone()
      local before = not has_new_data and self.terms[#described + 1]
      x, y = before and before[1] or placed(x, device), before and before[2] or placed(y, device)
      described[#described + 1] = { x, y, description, weight = term.weight }
    end
  end
  if #described == 0 then check.fail("%s: the weights of the terms are all 0", WHAT) end
  self.terms = described
end

---@private
function Run:default_method()
  for _, term in ipairs(self.list) do
    local is_given_residuals = self.settings.has_residuals and term.loss == self.settings.loss
    if not is_given_residuals and core.state(term.loss).kind ~= "mse" then return "lbfgs" end
  end
  return "lm"
end

---Takes the data and the graph as they are now, and sets the end of the next stretch of iterations.
function Run:prepare()
  local g, settings, examples, what = self.graph, self.settings, self.data, WHAT .. ": data"
  core.check_graph(g, WHAT)
  if type(examples) == "function" then
    self.draws, self.drawn_at = (self.draws or 0) + 1, self.iterations
    examples, what = examples(self.draws), ("%s: the result of data(%d)"):format(WHAT, self.draws)
  end
  terms.check(examples, what)
  data.choose_encodings(self, examples)
  local defaults = { graph = g, view = self.view, loss = settings.loss }
  local has_new_data = terms.take(self.list, examples, defaults, self.encoding, WHAT, what)
  self:describe_terms(has_new_data)
  if has_new_data then self.key = self.key and self.key + #self.list or core.random_key() end
  self.groups = settings.params and core.groups(g, { { params = selection.resolve(settings.params, g, WHAT) } }, WHAT)
  self.method = self.method or settings.method or self:default_method()
  self.minimizer = self.minimizer or core.minimizer(self.method, settings.tolerance)
  local pauses = settings.on_step or self.drawn_at
  local next_pause = pauses and (self.iterations // settings.every + 1) * settings.every or math.maxinteger
  self.last_iteration, self.is_last = math.min(next_pause, settings.iterations), not pauses
end

-- The script may have changed the model since the core last saw it.
---@private
function Run:look_again()
  self:describe_terms(false)
  self.last_iteration = self.iterations
  core.minimize({ self }, 0)
  if self.failure then check.fail("%s: %s", WHAT, self.failure) end
end

---@private
function Run:finish(converged, reason)
  self.result = { converged = converged, reason = reason, iterations = self.iterations, loss = self.loss }
  if self.method == "lm" then self.result.errors = core.standard_errors(self) end
  self:remember()
  self:close()
end

---Lets `evaluate` and `predict` go on from here, as they do after a fit.
function Run:remember()
  local state = core.state(self.graph)
  local owner = self.view or state
  owner.last_loss, state.encoding = self.settings.loss, self.encoding or state.encoding
end

---Acts on the core's answer. Afterwards the run either has its `result`, or is a request again.
function Run:advance()
  local settings, done = self.settings, self.iterations
  self.has_run = nil
  if self.failure then check.fail("%s: %s", WHAT, self.failure) end
  -- The minimum of one draw is not that of the next.
  local is_over = self.has_ended and not (self.drawn_at and self.converged and done > self.drawn_at)
  if is_over then return self:finish(self.converged, self.reason) end
  if done < self.last_iteration and not self.has_ended then return end
  local is_due = settings.on_step and done == self.last_iteration and done > 0 and done % settings.every == 0
  local is_stopped = is_due and settings.on_step(done, self.graph, self.loss) == false
  if not is_stopped and done < settings.iterations then return self:prepare() end
  if is_due then self:look_again() end
  self:finish(false, is_stopped and "on_step stopped it" or ("it has taken all its %d iterations"):format(done))
end

return Run
