-- Gives each member of fit_all the data and options of its own fit.
local check = require "gtrain.check"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"
local optimizers = require "gtrain.optim"

local function is_optimizer(value) return core.type_name(value) == "gtrain.optimizer" end

local function count_users(list)
  local users = {}
  for _, member in ipairs(list) do
    if member.optimizer then users[member.optimizer] = (users[member.optimizer] or 0) + 1 end
  end
  return users
end

-- Every fit would make tensors of its own from Lua tables and other dtypes. What cannot be converted is left for fit to
-- refuse.
local function converted(data, dtype, known)
  if type(data) ~= "table" or data.x == nil then return data end
  if known[data] then return known[data] end
  known[data] = copy_of(data)
  for _, name in ipairs { "x", "y" } do
    local given = data[name]
    local is_tensor = core.type_name(given) == "gtrain.tensor"
    if type(given) == "table" or is_tensor and select(2, pcall(given.dtype, given)) ~= dtype then
      local can, tensor = pcall(core.tensor, given, { dtype = dtype, device = not is_tensor and "cpu" or nil })
      if tensor == "interrupted!" then error(tensor, 0) end
      known[data][name] = can and tensor or given
    end
  end
  return known[data]
end

---@param list gtrain.population.Trainee[]
---@param data any
---@param options any
return function(list, data, options)
  options = check.optional(options, "fit_all: options", "table") or {}
  for _, name in ipairs { "checkpoint", "resume", "log" } do
    if options[name] then check.fail("fit_all: %s is for the file of a single run; only fit has it", name) end
  end
  if options.rewire and core.world_size() > 1 then
    check.fail "fit_all: under --mpi the other ranks cannot follow rewire; use fit for each member"
  end
  check.optional(options.progress, "fit_all: progress", "boolean")
  local users, known = count_users(list), { float32 = {}, float64 = {} }
  local optimizer = options.optimizer == nil and optimizers.makers.adam() or options.optimizer
  local may_change_data = options.on_epoch or options.on_step
  for _, member in ipairs(list) do
    local own = copy_of(options)
    member.options, own.progress, own.optimizer = own, false, optimizer
    if member.data == nil then member.data = data end
    if member.validation ~= nil then own.validation = member.validation end
    if member.optimizer ~= nil then own.optimizer = member.optimizer end
    if users[member.optimizer] ~= 1 and is_optimizer(own.optimizer) then
      own.optimizer, member.optimizer = optimizers.copy(own.optimizer), nil
    end
    if not may_change_data then
      local dtype = core.dtype(member.graph)
      member.data = converted(member.data, dtype, known[dtype])
      own.validation = converted(own.validation, dtype, known[dtype])
    end
  end
end
