-- A shallow copy of a table, without its metatable.

---@param fields table
---@return table
return function(fields)
  local copy = {}
  for key, value in pairs(fields) do copy[key] = value end
  return copy
end
