local gt = require "gtrain"
local on_terminal = require "spec.support.pseudo_terminal"
local support = require "spec.support"

local function output_of(arguments, stdin, environment)
  local output, status = support.run(arguments, stdin, environment)
  assert.equal(0, status, output)
  return output
end

local function failure_of(arguments, stdin, environment)
  local output, status = support.run(arguments, stdin, environment)
  assert.equal(1, status, output)
  return output
end

local function script(text) return support.temporary_file("script.lua", text) end

describe("gtrain as a Lua interpreter", function()
  it("gives a script its arguments, and the words before it at negative indices", function()
    local path = script "print(arg[-3], arg[-2], arg[-1], arg[0], #arg, ...)"
    assert.equal(table.concat({ support.program, "-e", "x=1", path, 2, "a b", "--seed" }, "\t") .. "\n",
      output_of { "-e", "x=1", path, "a b", "--seed" })
  end)

  it("puts the program at arg[0] when there is no script", function()
    assert.equal(support.program .. "\t-e\n", output_of { "-e", "print(arg[0], arg[1])" })
  end)

  it("runs -e and -l in order", function()
    assert.equal("nil\ntrue\ttrue\n", output_of {
      "-eprint(gtrain)", "-l", "gtrain", "-lg=gtrain", "-e", "print(gtrain == require 'gtrain', g == gtrain)" })
  end)

  it("reads the script from standard input after -", function()
    assert.equal("-\t-e\n", output_of({ "-", "-e" }, "print(arg[0], ...)"))
  end)

  it("runs piped input when given nothing else", function()
    assert.equal("2\n", output_of({}, "print(1 + 1)"))
  end)

  it("leaves piped input alone after -e", function()
    assert.equal("text\n", output_of({ "-e", "print(io.read())" }, "text\nnot Lua"))
  end)

  it("takes the word after -- as the script", function()
    assert.matches("cannot open %-e", failure_of { "--", "-e" })
  end)

  it("runs a script through its #! line", function()
    local path = support.quote(script("#!" .. support.program .. "\nprint(...)"))
    assert.equal("7\n", (support.shell(("chmod +x %s && %s 7"):format(path, path))))
  end)

  it("runs LUA_INIT first, and prefers LUA_INIT_5_4", function()
    assert.equal("1\n", output_of({ "-e", "print(x)" }, nil, { LUA_INIT = "x = 1" }))
    local both = { LUA_INIT = "x = 1", LUA_INIT_5_4 = "@" .. script "x = 2" }
    assert.equal("2\n", output_of({ "-e", "print(x)" }, nil, both))
  end)

  it("finds modules through LUA_PATH", function()
    local environment = { LUA_PATH = (script("return 5"):gsub("script.lua$", "?.lua")) }
    assert.equal("5\n", output_of({ "-l", "script", "-e", "print(script)" }, nil, environment))
  end)

  it("ignores LUA_INIT and LUA_PATH under -E", function()
    local environment = { LUA_INIT = "x = 1", LUA_PATH = "custom" }
    assert.equal("nil\tfalse\n", output_of({ "-E", "-e", "print(x, package.path == 'custom')" }, nil, environment))
  end)

  it("loads C modules", function()
    assert.equal("directory\n", output_of { "-l", "lfs", "-e", "print(lfs.attributes('.', 'mode'))" })
  end)

  it("serves as busted's interpreter", function()
    local spec = support.temporary_file("a_spec.lua", "it('has the module', function() assert(require 'gtrain') end)")
    local run_busted = script "require 'busted.runner' { standalone = false }"
    assert.matches("1 success / 0 failures", output_of { run_busted, "--lua=" .. support.program, spec })
  end)

  it("shows warnings from -W on", function()
    assert.equal("Lua warning: b\n", output_of { "-e", "warn 'a'", "-W", "-e", "warn 'b'" })
  end)

  it("prints the version for -v, and goes on", function()
    assert.matches("^gtrain " .. gt.version .. " %(Lua 5%.4%.%d+%)\n1\n$", output_of { "-v", "-e", "print(1)" })
  end)

  it("exits with 1 and a traceback after an error", function()
    assert.matches("script.lua:2: boom\nstack traceback:\n.*script.lua:2: in main chunk",
      failure_of { script "\nerror 'boom'" })
  end)

  it("stops at the first failure", function()
    assert.no.matches("later", failure_of { "-e", "x = ", "-e", "print 'later'" })
  end)

  it("fails after an error in piped input", function()
    assert.matches("stdin:1: boom", failure_of({}, "error 'boom'"))
  end)

  it("describes errors that are not strings", function()
    assert.matches("error object is a table", failure_of { "-e", "error {}" })
    assert.matches("mine",
      failure_of { "-e", "error(setmetatable({}, { __tostring = function() return 'mine' end }))" })
  end)

  it("passes on the status given to os.exit", function()
    assert.equal(7, select(2, support.run { "-e", "os.exit(7)" }))
  end)

  it("runs finalizers at the end", function()
    assert.equal("gone\n", output_of { "-e", "x = setmetatable({}, { __gc = function() print 'gone' end })" })
  end)

  it("turns Ctrl-C into an error, so that files get closed", function()
    local session <close> = on_terminal { "-e", [[
      local guard <close> = setmetatable({}, { __close = function() print "closed" end })
      print "ready"
      while true do end]] }
    session:expect "ready\n"
    session:type "\3"
    local output, status = session:finish()
    assert.matches("closed\ngtrain: interrupted!\nstack traceback", output)
    assert.equal(1, status)
  end)
end)

describe("gtrain's own options", function()
  local DRAW = "print(math.random(1 << 40), require('gtrain.core').random_key())"

  it("starts with seed 0", function()
    assert.equal(output_of { "-e", "require('gtrain').seed(0)", "-e", DRAW }, output_of { "-e", DRAW })
  end)

  it("takes --seed as gt.seed does", function()
    local expected = output_of { "-e", "require('gtrain').seed(-42)", "-e", DRAW }
    assert.equal(expected, output_of { "--seed", "-42", "-e", DRAW })
    assert.equal(expected, output_of { "--seed=-42", "-e", DRAW })
    assert.no.equal(expected, output_of { "-e", DRAW })
  end)

  support.each_device(function(device)
    it("takes --device over GTRAIN_DEVICE", function()
      local arguments = { "--device", device, "-e", "print(require('gtrain').device())" }
      assert.equal(device .. "\n", output_of(arguments, nil, { GTRAIN_DEVICE = "absent" }))
    end)

    it("lists the device under --devices", function()
      assert.matches("%f[%w]" .. device .. " +[^\n]+, [%d.]+ GiB", output_of { "--devices" })
    end)
  end)

  it("passes --check on every device", function()
    local output = output_of { "--check" }
    for _, device in ipairs(gt.devices()) do
      for _, line in ipairs { "vector sum +ok ", "mse +ok +0.025000", "bce +ok +0.164252", "training +ok " } do
        assert.matches(device .. " +" .. line, output)
      end
    end
    assert.matches("\nall checks passed\n$", output)
  end)

  it("names each check that gives a wrong value or raises", function()
    local output = output_of { "-e", [[
      local gt = require "gtrain"
      gt.compute_loss = function(_, _, name) return name == "mse" and 0 / 0 or error "broken" end
      print(require "gtrain.self_check" "cpu")]] }
    assert.matches("sum +ok [^\n]*\ncpu +mse +FAILED [^\n]*\ncpu +bce +FAILED [^\n]*broken\n", output)
    assert.matches("\n2 checks failed\nfalse\n$", output)
  end)

  it("runs nothing when the device is missing", function()
    assert.matches("^gtrain: %-%-device: [^\n]*'cuda:99'[^\n]*\n$",
      failure_of { "--device", "cuda:99", "-e", "print(1)" })
  end)

  it("does not look for a GPU driver until a device is needed", function()
    local trace = output_of({ "-e", "require 'gtrain'" }, nil, { LD_DEBUG = "libs" })
    assert.matches("find library=", trace)
    assert.no.matches("libcuda%.so", trace)
    assert.no.matches("libOpenCL%.so", trace)
  end)

  it("answers --version and --help without running anything", function()
    assert.matches("^gtrain " .. gt.version .. "[^\n]*\n$", output_of { "--version", "-e", "print(1)" })
    assert.matches("^usage: gtrain", output_of { "--help", "-e", "print(1)" })
  end)

  for arguments, message in pairs {
    ["-x"] = "unrecognized option '-x'",
    ["-vi"] = "unrecognized option '-vi'",
    ["--devic cpu"] = "unrecognized option '--devic'",
    ["-e"] = "-e needs a value",
    ["-l -v"] = "-l needs a value",
    ["--device"] = "--device needs a value",
    ["--seed 1.5"] = "--seed needs a whole number",
    ["--seed="] = "--seed needs a whole number",
    ["--seed 99999999999999999999"] = "--seed needs a whole number",
    ["no-such-script.lua"] = "cannot open no-such-script.lua",
  } do
    it("rejects " .. arguments, function()
      assert.matches(message, failure_of(arguments), 1, true)
    end)
  end
end)
