-- For benchmarks that measure in a process of their own.
local shell = {}

function shell.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

---The running gtrain, as a word for the shell.
function shell.gtrain()
  local readlink <close> = assert(io.popen "readlink /proc/$PPID/exe") -- the shell's parent is this process
  return shell.quote(readlink:read "l")
end

return shell
