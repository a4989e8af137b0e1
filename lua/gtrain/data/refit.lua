-- The encoding for a fit of a graph that already has one. Its weights have learned that one's columns and classes.
local column = require "gtrain.data.column"
local copy_of = require "gtrain.copy"
local encodings = require "gtrain.data.encoding"

local function width_of(entries) return #encodings.features(entries) end

-- A target's classes count as its names, since many tables call their target the same.
local function names_of(entries, are_targets)
  local names = {}
  if are_targets then
    for _, name in ipairs(encodings.features(entries)) do names[column.fold(name)] = true end
  else
    for _, entry in ipairs(entries) do names[column.fold(entry.name)] = true end
  end
  return names
end

-- Not if the table is another one altogether, or the graph has been given the width that the table needs.
local function still_hold(kept, own, width, are_targets)
  if width_of(own) == width and width_of(kept) ~= width then return false end
  local kept_names = names_of(kept, are_targets)
  for name in pairs(names_of(own, are_targets)) do
    if kept_names[name] then return true end
  end
  return false
end

---The features and the targets each stay the graph's while they hold, and are otherwise the table's own.
---@param g gtrain.graph
---@param own table The table's encoding.
---@return table
return function(g, own)
  local kept, size = g:encoding(), g:size()
  if kept == own or not (encodings.is_sound(kept) and encodings.is_sound(own)) then return own end
  ---@cast kept gtrain.Encoding
  local of_features = still_hold(kept.features, own.features, size.inputs, false) and kept or own
  local of_targets = #own.targets == 0 and of_features
    or still_hold(kept.targets, own.targets, size.outputs, true) and kept or own
  local dtype = own.dtype or of_features.dtype or of_targets.dtype
  if of_features == of_targets and of_features.dtype == dtype then return of_features end
  local merged = copy_of(of_features)
  merged.targets, merged.dtype = of_targets.targets, dtype
  return merged
end
