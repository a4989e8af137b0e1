-- Finds which parts of its upvalues a Lua function can reach, from its compiled code. The globals are an upvalue too,
-- so a function that mentions `math.pi` depends on that field and on no other global.
local bytecode = {}

---True for a whole value, or else the fields that are used: keys and their own paths in turn.
---@alias gtrain.bytecode.Paths true|any[]

---@class gtrain.bytecode.Reads
---@field [integer] gtrain.bytecode.Paths? By upvalue.
---@field inner table<string, true> The lines of the functions that are written inside it, as "first-last".

local HEADER = "\27Lua\x54\0\x19\x93\r\n\x1a\n\4\8\8" -- Lua 5.4, with 64-bit numbers
local FIRST_FUNCTION = #HEADER + 8 + 8 + 1 + 1 -- after two sample numbers and the count of upvalues

local GETUPVAL, SETUPVAL, GETTABUP, GETFIELD, SETTABUP = 9, 10, 11, 14, 15
local INTEGER, FLOAT, SHORT_STRING, LONG_STRING = 3, 19, 4, 20

local function take(reader, format)
  local value
  value, reader.at = string.unpack(format, reader.code, reader.at)
  return value
end

local function take_size(reader)
  local size = 0
  repeat
    local byte = take(reader, "B")
    size = size << 7 | byte & 0x7f
  until byte >= 0x80
  return size
end

local function take_string(reader) return take(reader, "c" .. math.max(take_size(reader) - 1, 0)) end

local function take_list(reader, take_item)
  local list = {}
  for i = 1, take_size(reader) do list[i] = take_item(reader) end
  return list
end

local function take_instruction(reader)
  local bits = take(reader, "=I4")
  return { op = bits & 0x7f, a = bits >> 7 & 0xff, b = bits >> 16 & 0xff, c = bits >> 24 }
end

-- Only strings are of interest.
local function take_constant(reader)
  local kind = take(reader, "B")
  if kind == INTEGER or kind == FLOAT then take(reader, "c8") end
  return (kind == SHORT_STRING or kind == LONG_STRING) and take_string(reader)
end

-- Its number among the upvalues of the enclosing function, or false for a local of that.
local function take_upvalue(reader)
  local is_local, index = take(reader, "c3"):byte(1, 2)
  return is_local == 0 and index + 1
end

local function take_function(reader)
  take_string(reader) -- its source
  local lines = take_size(reader) .. "-" .. take_size(reader)
  take(reader, "c3") -- the sizes of its frame
  local instructions, constants = take_list(reader, take_instruction), take_list(reader, take_constant)
  local upvalues, inner = take_list(reader, take_upvalue), take_list(reader, take_function)
  take(reader, "c4") -- the empty lists of debugging information
  return { lines = lines, instructions = instructions, constants = constants, upvalues = upvalues, inner = inner }
end

-- The upvalue that instruction `i` uses, if any, and the keys that lead from there to a value that the code can keep.
local function path_at(f, i)
  local instruction = f.instructions[i]
  local op = instruction.op
  if op == SETUPVAL then return instruction.b + 1, {} end
  if op == SETTABUP then return instruction.a + 1, { f.constants[instruction.b + 1] } end
  if op ~= GETUPVAL and op ~= GETTABUP then return nil end
  local keys = { op == GETTABUP and f.constants[instruction.c + 1] or nil }
  for j = i + 1, #f.instructions do
    local next = f.instructions[j]
    if next.op ~= GETFIELD or next.a ~= instruction.a or next.b ~= instruction.a then break end
    keys[#keys + 1] = f.constants[next.c + 1]
  end
  return instruction.b + 1, keys
end

local function with_path(paths, keys, depth)
  if paths == true or depth > #keys then return true end
  paths = paths or {}
  local at = 1
  while paths[at] and paths[at] ~= keys[depth] do at = at + 2 end
  paths[at], paths[at + 1] = keys[depth], with_path(paths[at + 1], keys, depth + 1)
  return paths
end

-- `outermost` tells which upvalue of the outermost function each of this one's is, if any.
local function add_reads(reads, f, outermost)
  for i = 1, #f.instructions do
    local upvalue, keys = path_at(f, i)
    upvalue = upvalue and outermost[upvalue]
    if upvalue then reads[upvalue] = with_path(reads[upvalue], keys, 1) end
  end
  for _, inner in ipairs(f.inner) do
    local own = {}
    for i, upvalue in ipairs(inner.upvalues) do own[i] = upvalue and outermost[upvalue] end
    reads.inner[inner.lines] = true
    add_reads(reads, inner, own)
  end
end

---What a function reads or writes outside itself, directly or in a function that is written inside it.
---@param code string From `string.dump(f, true)`.
---@return gtrain.bytecode.Reads? reads nil if the code is in an unknown format.
function bytecode.reads(code)
  if code:sub(1, #HEADER) ~= HEADER then return nil end
  local reader = { code = code, at = FIRST_FUNCTION }
  local f, reads, upvalues = take_function(reader), { inner = {} }, {}
  for i = 1, #f.upvalues do upvalues[i] = i end
  add_reads(reads, f, upvalues)
  return reader.at == #code + 1 and reads or nil
end

return bytecode
