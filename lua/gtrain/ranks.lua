-- Decisions of fit that all ranks of --mpi must take alike. Each call waits for every rank.
local core = require "gtrain.core"

local ranks = {}

---@param number number
---@return number
function ranks.least(number) return math.min(table.unpack(core.gather(number, "fit"))) end

---@param condition any
---@return boolean
function ranks.any(condition) return ranks.least(condition and 0 or 1) == 0 end

---The number that rank 0 has.
---@param number number
---@return number
function ranks.first(number) return core.gather(number, "fit")[1] end

return ranks
