-- fit's history as a CSV file that grows by a line an epoch.
local check = require "gtrain.check"
local core = require "gtrain.core"

local history_log = {}

local COLUMNS = { "epoch", "loss", "seconds", "val_loss", "val_accuracy" }

---@class gtrain.history_log.Log
---@field private path string
---@field private file file*
---@field private columns? string[] Those that the first record has.
local Log = {}
Log.__index = Log

local function refuse(path, why) check.fail("fit: log: cannot write '%s': %s", path, why:match ": ([^:]*)$" or why) end

local function spell(value)
  return math.type(value) == "float" and core.format_number(value) or math.type(value) and tostring(value) or ""
end

---@param record gtrain.EpochRecord
function Log:add(record)
  local header, cells = "", {}
  if not self.columns then
    self.columns = {}
    for _, name in ipairs(COLUMNS) do self.columns[#self.columns + 1] = record[name] and name end
    header = table.concat(self.columns, ",") .. "\n"
  end
  for i, name in ipairs(self.columns) do cells[i] = spell(record[name]) end
  local written, why = self.file:write(header .. table.concat(cells, ",") .. "\n")
  if not written then refuse(self.path, why) end
end

function Log:__close() self.file:close() end

---Empties the file.
---@param path string
---@return gtrain.history_log.Log
function history_log.open(path)
  local file, why = io.open(path, "wb")
  if not file then refuse(path, why) end
  ---@cast file file*
  file:setvbuf "no" -- each line is one write, whole even if the run is killed
  return setmetatable({ path = path, file = file }, Log)
end

return history_log
