-- The data of a fit: checked against the graph, and copied to its device if it fits there. What stays on the host is
-- streamed, to the same bits, so the choice can change at any step.
local core = require "gtrain.core"
local losses = require "gtrain.loss"

local FIELDS = { "x", "y" }

---@class gtrain.Feed
---@field x? gtrain.tensor
---@field y? gtrain.tensor
---@field rows integer
---@field loss table As the core takes it.
---@field revision? integer The graph's, when the data was checked.
---@field private device? string
---@field private given { x: any, y: any }
---@field private what string
---@field private after? gtrain.Feed
---@field private held_bytes integer Of its copies on the device.
---@field private is_settled boolean
---@field private is_tight boolean Whether its copies only fit beside the graph as it is.
local Feed = {}
Feed.__index = Feed

---@param data gtrain.Examples
---@param what string
---@param after? gtrain.Feed One that has the first claim on the device's memory.
---@return gtrain.Feed
function Feed.new(data, what, after)
  return setmetatable({ given = { x = data.x, y = data.y }, what = what, after = after, held_bytes = 0 }, Feed)
end

function Feed:drop_copies()
  for _, name in ipairs(FIELDS) do
    if self[name] and self[name] ~= self.given[name] then self[name]:close() end
    self[name] = self.given[name]
  end
  self.held_bytes, self.is_settled, self.is_tight = 0, false, false
end

function Feed:__close()
  if self.rows then self:drop_copies() end
end

local function bytes_of(tensor)
  local bytes = 4
  for _, size in ipairs(tensor:shape()) do bytes = bytes * size end
  return bytes
end

---@private
function Feed:bytes_away_from(device)
  local bytes = 0
  for _, tensor in pairs(self.given) do bytes = bytes + (tensor:device() ~= device and bytes_of(tensor) or 0) end
  return bytes
end

---@private
function Feed:move_to(device)
  for name, tensor in pairs(self.given) do
    if self[name]:device() ~= device then
      local copy = self[name] ~= tensor and self[name]
      self[name] = tensor:device() == device and tensor or tensor:to(device)
      if copy then copy:close() end
    end
  end
end

-- A driver may refuse a buffer though the memory is free.
---@private
function Feed:try_moving_to(device)
  local moved, problem = pcall(self.move_to, self, device)
  if not moved and not tostring(problem):find "out of memory" then error(problem, 0) end
  return moved
end

---Until the graph has run, and so has taken its own memory, only data that is small beside the device's is copied.
---@param g gtrain.graph
---@param has_run boolean
function Feed:place(g, has_run)
  if self.is_settled then return end
  local bytes, taken = self:bytes_away_from(self.device), self.after and self.after.held_bytes or 0
  local is_small = bytes <= core.room_for_data(g, false, taken)
  local fits = is_small or has_run and bytes <= core.room_for_data(g, true, taken)
  if 2 * self:bytes_away_from "cpu" > self:bytes_away_from(nil) then -- the script has put most of it on a GPU
    self:move_to(self.device)
    self.held_bytes, self.is_settled = bytes, true
  elseif fits and self:try_moving_to(self.device) then
    self.held_bytes, self.is_settled, self.is_tight = bytes, true, not is_small
  else
    self:move_to "cpu"
    self.is_settled = has_run
  end
end

---Checks the data, unless the graph is as it was at the last check.
---@param g gtrain.graph
---@param loss gtrain.loss
function Feed:prepare(g, loss)
  local device = core.settings(g)
  if self.revision == core.revision(g, "fit") and self.device == device then return end
  if self.rows and (self.is_tight or self.held_bytes == 0 or self.device ~= device) then self:drop_copies() end
  local x, y, description = losses.bind(loss, g, self.given.x, self.given.y, self.what)
  local rows
  x, y, rows = core.check_data(g, x, y, description, self.what)
  if not self.rows then self.given, self.x, self.y, self.rows = { x = x, y = y }, x, y, rows end
  self.loss, self.revision, self.device = description, core.revision(g, "fit"), device
end

return Feed
