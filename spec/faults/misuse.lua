-- Calls every public function with one argument spoiled, at any depth, and then uses what it gave. Each call must end
-- in a result or in an error of gtrain's own, at the caller's line. Reports on standard error, and writes files in the
-- current folder.
-- usage: gtrain misuse.lua PATTERN [TRIES [SEED]]
-- PATTERN picks functions by name. Without TRIES, a number for each call, every combination is tried.
-- The specs run a seeded sample. This runs them all, and after a crash the file last_call names the culprit:
--   cd "$(mktemp -d)" && "$OLDPWD"/build-sanitized/gtrain "$OLDPWD"/spec/faults/misuse.lua . >/dev/null
package.path = arg[0]:gsub("spec/faults/misuse.lua$", "?.lua;") .. package.path

local calls = require "spec.faults.calls"
local gt = require "gtrain"
local spoilers = require "spec.faults.spoilers"

local pattern, tries, seed = arg[1], tonumber(arg[2] or math.huge), tonumber(arg[3] or 1)

local DEEPEST, LIST_ITEMS_SPOILED, MOST_INSTRUCTIONS = 5, 2, 20000000
local TYPES = { "conn", "graph", "layer", "list", "loss", "node", "optimizer", "tensor", "view" }
TYPES[#TYPES + 1] = spoilers.kernel_options() and "kernel"
local DATA = spoilers.DATA

local function type_of(value) return type(value) == "userdata" and getmetatable(value).__name or type(value) end

local function public_functions()
  local functions, s = {}, spoilers.things()
  local function add(prefix, values)
    for name, value in pairs(values) do
      if type(value) == "function" then functions[prefix .. name] = value end
    end
  end
  add("gt.", gt)
  for name, value in pairs(gt) do
    if type(value) == "table" then add("gt." .. name .. ".", value) end
  end
  for _, name in ipairs(TYPES) do
    add(name .. " ", getmetatable(s[name]))
    local index = getmetatable(s[name]).__index
    add(name .. ":", type(index) == "table" and index or getmetatable(s[name]).__methods or {})
  end
  return functions
end

local function sound_calls(name)
  local owner = name:match "^(%a+)[: ]"
  local entry = calls[name] or function(s) return owner and s[owner] end
  return type(entry) == "table" and entry or { entry }
end

-- Adds the path to every value in a table, in a fixed order.
local function list_places(values, path, places)
  local keys = {}
  for key in pairs(values) do
    if type(key) == "string" and key ~= "n" or type(key) == "number" and (#path == 0 or key <= LIST_ITEMS_SPOILED) then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  for _, key in ipairs(keys) do
    local own = table.move(path, 1, #path, 1, { [#path + 1] = key })
    places[#places + 1] = { path = own, sound = values[key] }
    if type(values[key]) == "table" and #own < DEEPEST then list_places(values[key], own, places) end
  end
  return places
end

local function list_cases(name, make)
  local sound, cases = table.pack(make(spoilers.things())), {}
  local places = list_places(sound, {}, {})
  places[#places + 1] = { path = { #sound + 1 } }
  for _, place in ipairs(places) do
    -- Lua itself picks the object of a metamethod.
    local is_fixed = name:find " " and #place.path == 1 and place.path[1] == 1
    for _, spoiler in ipairs(is_fixed and {} or spoilers.of(place.sound)) do
      cases[#cases + 1] = { path = place.path, spoiler = spoiler, essential = spoiler.essential }
    end
  end
  return cases
end

local function sample(cases)
  local chosen, wanted = {}, tries
  math.randomseed(seed, #cases)
  for i, case in ipairs(cases) do
    local drawn = math.random(#cases - i + 1) <= wanted
    wanted = wanted - (drawn and 1 or 0)
    if drawn or case.essential then chosen[#chosen + 1] = case end
  end
  return chosen
end

local USES = {
  ["gtrain.layer"] = function(layer, s)
    local inputs = s.graph:inputs()
    inputs.shape = { 1, 2, 1 }
    s.graph:output(layer(inputs))
  end,
  ["gtrain.graph"] = function(g) g:predict(DATA.x) end,
  ["gtrain.view"] = function(view) view:predict(DATA.x) end,
  ["gtrain.node"] = function(node) node:graph():output(node):predict(DATA.x) end,
  ["gtrain.tensor"] = function(tensor) tensor:sum() end,
  ["gtrain.loss"] = function(loss, s) s.graph:fit(DATA, { loss = loss, batch_size = 1, progress = false }) end,
  ["gtrain.optimizer"] = function(optimizer, s)
    s.optimizer_in_use = optimizer
    s.graph:fit(DATA, { loss = "cross_entropy", optimizer = optimizer, batch_size = 1, progress = false })
  end,
}

local function call_and_use(action, arguments, s)
  local result = action(table.unpack(arguments, 1, arguments.n))
  tostring(result)
  if USES[type_of(result)] then USES[type_of(result)](result, s) end
end

local function use_graph(g)
  g:summary()
  g:backward(DATA.x, DATA.y, "cross_entropy")
end

local function is_refusal(message)
  return type(message) == "table" or message == spoilers.OWN_ERROR or message:find "^attempt to yield across"
    or message:find "^[^%[]*spec/faults/%a+%.lua:%d+: " and not message:find "%[gtrain%]"
end

-- In a coroutine, so that callbacks can yield. Gives what went wrong, if anything did.
local function flaw_of(action, ...)
  local thread = coroutine.create(action)
  debug.sethook(thread, function() error("it did not end", 0) end, "", MOST_INSTRUCTIONS)
  local succeeded, outcome = coroutine.resume(thread, ...)
  while coroutine.status(thread) == "suspended" and outcome ~= "for good" do
    local flaw = outcome and flaw_of(outcome)
    if flaw then return flaw end
    succeeded, outcome = coroutine.resume(thread)
  end
  local closed, problem = coroutine.close(thread)
  if not succeeded or not closed then return not is_refusal(problem) and problem or nil end
end

local function try(action, make, case)
  gt.seed(0)
  local s = spoilers.things()
  local arguments = table.pack(make(s))
  local holder, last = arguments, case.path[#case.path]
  for depth = 1, #case.path - 1 do holder = holder[case.path[depth]] end
  holder[last] = case.spoiler.make(s, holder[last])
  arguments.n = math.max(arguments.n, case.path[1])
  local flaw = flaw_of(call_and_use, action, arguments, s) or rawget(s, "graph") and flaw_of(use_graph, s.graph)
  spoilers.close_all(s)
  return flaw
end

local functions, names = public_functions(), {}
for name in pairs(calls) do assert(functions[name], name .. " is not a public function") end
for name in pairs(functions) do names[#names + 1] = name:find(pattern) and name or nil end
table.sort(names)

local trail <close> = assert(io.open("last_call", "w")) -- for a crash
trail:setvbuf "no"
local tried, flaws = 0, 0
for _, name in ipairs(names) do
  for _, make in ipairs(sound_calls(name)) do
    if calls[name] and name ~= "layer:grad" then
      local s = spoilers.things()
      functions[name](make(s))
    end
    for _, case in ipairs(sample(list_cases(name, make))) do
      local title = ("%s with %s as argument %s"):format(name, case.spoiler.name, table.concat(case.path, "."))
      trail:seek "set"
      trail:write(title, (" "):rep(200 - #title))
      local flaw = try(functions[name], make, case)
      if flaw then io.stderr:write(("FLAW %s: %s\n"):format(title, flaw:sub(1, 300))) end
      tried, flaws = tried + 1, flaws + (flaw and 1 or 0)
    end
  end
end
io.stderr:write(("%d functions, %d calls, %d flaws\n"):format(#names, tried, flaws))
