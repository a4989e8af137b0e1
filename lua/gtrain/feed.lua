-- The data of a fit: checked against the graph, and copied to its device if it fits there. What stays on the host is
-- streamed, to the same bits, so the choice can change at any step.
local check = require "gtrain.check"
local core = require "gtrain.core"
local terms = require "gtrain.terms"

local FIELDS, NOTHING = { "x", "y" }, {}

---@class gtrain.Feed
---@field x? gtrain.tensor
---@field y? gtrain.tensor
---@field rows? integer nil until the data is checked.
---@field terms gtrain.term.Term[]
---@field loss table As the core takes it.
---@field revision? integer The graph's, when the data was checked.
---@field stays? boolean Whether it is left where it is, since the launch of a population takes one copy for all.
---@field private device? string
---@field private dtype? string
---@field private defaults gtrain.terms.Defaults
---@field private given table<string, gtrain.tensor> The terms as one table.
---@field private what string
---@field private what_data string
---@field private training? gtrain.Feed
---@field private held_bytes integer Of its copies on the device.
---@field private is_settled boolean
---@field private is_tight boolean Whether its copies only fit beside the graph as it is.
local Feed = {}
Feed.__index = Feed

---@param defaults gtrain.terms.Defaults
---@param training? gtrain.Feed For validation data: the training data, which has first claim on the device's memory.
---@return gtrain.Feed
function Feed.new(defaults, training)
  return setmetatable({
    what = training and "fit: validation" or "fit", what_data = training and "fit: validation" or "fit: data",
    defaults = defaults, training = training, terms = {}, given = NOTHING, held_bytes = 0, is_settled = false,
    is_tight = false,
  }, Feed)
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
  for _, term in ipairs(self.terms) do term:release() end
end

---@param name "x"|"y"|"weights"
---@param dtype string
---@return integer? checksum nil if no term has the field.
function Feed:checksum(name, dtype)
  local total
  for i, term in ipairs(self.terms) do
    local own = term:checksum(name, dtype)
    if own then total = (total or 0) + own * (2 * i - 1) end
  end
  return total
end

---For when a term has changed.
function Feed:forget()
  self:drop_copies()
  self.given, self.x, self.y, self.rows, self.revision = NOTHING, nil, nil, nil, nil
end

---Takes the examples as they are now. If they are the same as before, the copies stay.
---@param data gtrain.Data
---@param encoding? table That of the run, which a table's columns are matched to.
function Feed:take(data, encoding)
  if terms.take(self.terms, data, self.defaults, encoding, self.what, self.what_data) then self:forget() end
end

---Takes the same tensors again if they have been written to.
function Feed:take_writes()
  for _, term in ipairs(self.terms) do
    if term:take_writes(self.what_data) then self:forget() end
  end
end

local function count_of(tensor)
  local count = 1
  for _, size in ipairs(tensor:shape()) do count = count * size end
  return count
end

local function bytes_of(tensor) return (tensor:dtype() == "float64" and 8 or 4) * count_of(tensor) end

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
  if self.is_settled or self.stays then return end
  local bytes, taken = self:bytes_away_from(self.device), self.training and self.training.held_bytes or 0
  local is_small = bytes == 0 or bytes <= core.room_for_data(g, false, taken)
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

-- A training step finds such a value for itself. In validation it would spoil the scores, and behind a tanh or a
-- comparison it would not even show.
local function check_finite(term)
  for _, name in ipairs(FIELDS) do
    local tensor, place, value = term.given[name], nil, nil
    if tensor then place, value = core.find_not_finite(tensor, term.what) end
    if place then place, value = core.find_not_finite(term:without_ignored_rows(tensor, term.rows), term.what) end
    if place then
      local columns = count_of(tensor) // term.rows
      check.fail("%s: row %d, column %d of %s is %s, which is not finite", term.what, place // columns + 1,
        place % columns + 1, name, core.format_number(value --[[@as number]]))
    end
  end
end

---Checks the data, unless it and the graph are as they were at the last check.
---@param g gtrain.graph
function Feed:prepare(g)
  local device, dtype = core.settings(g), core.dtype(g)
  if self.rows and self.dtype ~= dtype then self:forget() end
  if self.revision == core.revision(g, "fit") and self.device == device then return end
  if self.rows and (self.is_tight or self.held_bytes == 0 or self.device ~= device) then self:drop_copies() end
  for _, term in ipairs(self.terms) do term:bind(g) end
  if not self.rows then
    ---@type any, integer?
    local given, rows = NOTHING, self.terms[1].rows -- validation runs several terms one at a time
    if not self.training or terms.is_single(self.terms) then given, rows = terms.join(self.terms) end
    self.given, self.x, self.y, self.rows = given, given.x, given.y, rows
    for _, term in ipairs(self.training and self.terms or NOTHING) do
      term:alone() -- checks its weights
      check_finite(term)
    end
  end
  self.loss, self.revision = terms.describe(self.terms), core.revision(g, "fit")
  self.device, self.dtype = device, dtype
end

---For after an edit that has left the graph's ends and its loss as they were.
---@param g gtrain.graph
function Feed:follow(g) self.revision = core.revision(g, "fit") end

return Feed
