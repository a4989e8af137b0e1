-- Tells when running a script's function again could only repeat an earlier run. That takes two things: all that it
-- can read in Lua is as it was, and that run called nothing else that could give another answer or leave a mark.
local Graph = require "gtrain.graph.class"
local bytecode = require "gtrain.bytecode"
local core = require "gtrain.core"

local closures = {}

local OWN_SOURCE = debug.getinfo(1, "S").source:match "^(.*)closures"

local by_code = setmetatable({}, { __mode = "v" })

local function is_own(info) return info.source:sub(1, #OWN_SOURCE) == OWN_SOURCE end

local function analyze(f, hash)
  local reads = not is_own(debug.getinfo(f, "S")) and bytecode.reads(string.dump(f, true)) or false
  by_code[hash] = reads
  return reads
end

---The same table for all functions with one code. False for those of gtrain or C, which are taken as they are.
---@param f function
---@return gtrain.bytecode.Reads|false
function closures.code_of(f)
  local hash = core.hash_code(f) or false
  local reads = hash and by_code[hash]
  if reads == nil then return analyze(f, hash) end
  return reads
end

-- The functions that another one calls tend to last.
local by_function = setmetatable({}, {
  __mode = "k",
  __index = function(codes, f)
    codes[f] = closures.code_of(f)
    return codes[f]
  end,
})

---A hash that is the same only for functions with the same code that would find the same values in their upvalues and
---globals, at any depth, and for the same further arguments.
---@param f function
---@param code gtrain.bytecode.Reads Its own.
---@param most_values integer It gives up after looking at so many.
---@param ... any
---@return integer?
function closures.hash(f, code, most_values, ...)
  return core.hash_closure(f, code, most_values, by_function, nil, ...)
end

-- C functions whose results follow from their arguments and the graph's wiring, and that change only those.
local function list_repeatable()
  local set = {}
  local function add(library, names)
    for name in names:gmatch "%S+" do set[library[name]] = true end
  end
  add(_ENV, "assert error getmetatable ipairs next pairs pcall rawequal rawget rawlen rawset select setmetatable")
  add(_ENV, "tonumber tostring type xpcall")
  add(math, "abs acos asin atan ceil cos deg exp floor fmod log max min modf rad sin sqrt tan tointeger type ult")
  add(string, "byte char find format gsub len lower match rep reverse sub upper")
  add(table, "concat insert move pack remove sort unpack")
  add(debug, "getinfo setuservalue") -- a new layer uses them
  add(core, [[add_block add_leaves add_value assign batch_sum block_count block_node check_choice check_graph
    check_options close_body convolve count_nodes derive dot dtype graph_of inputs less lookup loss_node
    block_list fill_list itemwise join_lists list_item list_length matmul pick_from_list repeat_body twin_list
    lower_dense max min new_body node normal open_body outputs params repeat_replacements replace_from reserve revision
    second_handle select selected state sum type_name userdata was_operand]])
  local tensor <close>, node = core.zeros(1, { device = "cpu" }), core.node_metatable
  add(getmetatable(tensor), "__index __len") -- the hash has a tensor's count of writes
  add(tensor, "dtype get shape totable")
  add(node, "__add __sub __mul __div __mod __pow __unm __eq")
  add(node.__index, "id op graph operands")
  for op in pairs(core.ops) do
    if node.__index[op] then add(node.__index, op) end
  end
  set[ipairs {}] = true
  return set
end

local repeatable

local HAS_FIXED_STATE = { ["gtrain.graph"] = true, ["gtrain.layer"] = true, ["gtrain.loss"] = true }

local function may_call_in_c(g, f, argument)
  local kind = core.type_name(argument)
  return repeatable[f] and (kind ~= "gtrain.graph" or argument == g) and (f ~= core.state or HAS_FIXED_STATE[kind])
end

-- The hash leaves out a function that only a layer holds, such as its activation.
local function is_hashed(reached, f, info)
  if reached[f] then return true end
  for outer, reads in pairs(reached) do
    local is_inner = reads.inner[info.linedefined .. "-" .. info.lastlinedefined]
    if is_inner and debug.getinfo(outer, "S").source == info.source then return true end
  end
  return false
end

---@class gtrain.closures.Watch
---@field is_repeatable boolean Final once it has been closed.
---@field hook? function

local watch_metatable = {}

-- Ctrl-C, or a debugger, may have taken the hook over.
function watch_metatable.__close(watch)
  if debug.gethook() == watch.hook then debug.sethook() else watch.is_repeatable = false end
end

---Watches the calls that are made until the result is closed.
---@param f function The script's, which is about to run.
---@param g gtrain.graph The only one that it may look at.
---@return gtrain.closures.Watch? watch nil if the thread's hook is in use.
function closures.watch(f, g)
  local watch, reached, passed = setmetatable({ is_repeatable = true }, watch_metatable), {}, {}
  repeatable = repeatable or list_repeatable()
  if not core.hash_closure(f, closures.code_of(f), math.maxinteger, by_function, reached) then return nil end
  function watch.hook()
    local called = debug.getinfo(2, "f").func
    if passed[called] or not watch.is_repeatable then return end
    local info = debug.getinfo(called, "S")
    if info.what == "C" then
      local is_ending = called == debug.gethook or called == debug.sethook
      watch.is_repeatable = is_ending and is_own(debug.getinfo(3, "S"))
        or may_call_in_c(g, called, (select(2, debug.getlocal(2, 1)))) or false
    else
      passed[called] = true
      watch.is_repeatable = is_own(info) and called ~= Graph.encoding or is_hashed(reached, called, info)
    end
  end
  if debug.gethook() then return nil end
  debug.sethook(watch.hook, "c")
  return watch
end

return closures
