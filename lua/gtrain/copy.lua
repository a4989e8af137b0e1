-- A shallow copy of a table, without its metatable.

---@generic T: table
---@param fields T
---@return T
return function(fields)
  local copy = {}
  for key, value in pairs(fields) do copy[key] = value end
  return copy
end
