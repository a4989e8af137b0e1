-- Changes that keep an input's syntax, which most of libFuzzer's own would break before the checks behind it.
local json = require "gtrain.json"

local mutations = {}

local ODD_VALUES = {
  0, 1, -1, 0.5, 1 << 31, 1 << 40, math.maxinteger, 1e300, 0 / 0, "", "text", true, false, {}, { 1 }, { {} },
}

local function pick(list) return list[math.random(#list)] end

local function small_step() return pick { -4, -2, -1, 1, 2, 4 } end

---One byte moved a little.
function mutations.nudge(bytes)
  if #bytes == 0 then return "\0" end
  local at = math.random(#bytes)
  return bytes:sub(1, at - 1) .. string.char((bytes:byte(at) + small_step()) % 256) .. bytes:sub(at + 1)
end

local function list_places(holder, places)
  local keys = {}
  for key in pairs(holder) do keys[#keys + 1] = key end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  for _, key in ipairs(keys) do
    places[#places + 1] = { holder = holder, key = key, value = holder[key] }
    if type(holder[key]) == "table" then list_places(holder[key], places) end
  end
  return places
end

local function change_json(text)
  local root = json.decode(text)
  local places = list_places(root, {})
  local place, way = pick(places), math.random(6)
  local holder, key, in_list = place.holder, place.key, math.type(place.key) ~= nil
  if way <= 2 and type(place.value) == "number" then
    holder[key] = place.value + small_step()
  elseif way == 3 and in_list then
    table.insert(holder, place.value)
  elseif way == 4 then
    if in_list then table.remove(holder, key) else holder[key] = nil end
  elseif way == 5 then
    holder[key] = json.decode(json.encode { pick(places).value })[1]
  else
    holder[key] = pick(ODD_VALUES)
  end
  return json.encode(root)
end

---The JSON text with one value changed, doubled or removed, or nil if it has no values.
function mutations.json(text)
  local succeeded, changed = pcall(change_json, text)
  return succeeded and changed or nil
end

return mutations
