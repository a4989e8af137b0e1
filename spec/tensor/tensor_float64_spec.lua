-- float64 tensors, their files and their data sets. Lua's numbers are doubles, so plain Lua gives the answers.
local align = require "gtrain.data.align"
local gt = require "gtrain"
local refit = require "gtrain.data.refit"
local support = require "spec.support"
local zip = require "spec.support.zip"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local FLOAT64, NEARLY = { dtype = "float64" }, { rtol = 1e-14, atol = 0 }
local TINY = 2 ^ -40 -- float32 cannot tell 1 + TINY from 1

local function assert_holds(values, dtype, tensor)
  assert.same({ values, dtype }, { tensor:totable(), tensor:dtype() })
end

local function each(values, fn)
  local results = {}
  for i, value in ipairs(values) do results[i] = fn(value) end
  return results
end

support.each_device(function(device)
  local there = { device = device, dtype = "float64" }
  local function doubles(values) return gt.tensor(values, there) end
  local function floats(values) return gt.tensor(values, { device = device }) end
  local function integers(values) return gt.tensor(values, { device = device, dtype = "int32" }) end

  describe("a float64 tensor", function()
    it("is made by every constructor", function()
      assert_holds({ 0.1, 1e300 }, "float64", doubles { 0.1, 1e300 })
      assert_holds({ 0, 0 }, "float64", gt.zeros(2, there))
      assert_holds({ 1, 1 }, "float64", gt.ones(2, there))
      assert_holds({ 1 << 40, (1 << 40) + 1 }, "float64", gt.arange(1 << 40, (1 << 40) + 1, there))
      assert_holds({ 0, 1 / 3, 2 / 3, 1 }, "float64", gt.linspace(0, 1, 4, there))
      assert_holds({ 16777217 }, "float64", gt.randint(16777217, 16777217, 1, there))
      assert_holds({ 1, 2, 3 }, "float64", (gt.randperm(3, there):sort()))
    end)

    it("converts to and from the other dtypes", function()
      assert_holds({ 1 }, "float32", gt.tensor(doubles { 1 + TINY }, { dtype = "float32" }))
      assert_holds({ 16777217 }, "int32", gt.tensor(doubles { 16777217 }, { dtype = "int32" }))
      assert_holds({ 16777217 }, "float64", gt.tensor(integers { 16777217 }, FLOAT64))
      assert_holds({ 13421773 * 2 ^ -27 }, "float64", gt.tensor(floats { 0.1 }, FLOAT64))
      assert_raises("is 1.0000000000009095", function() gt.tensor(doubles { 1 + TINY }, { dtype = "int32" }) end)
    end)

    it("makes a table that holds it float64", function()
      assert_holds({ { 0.1 }, { 0.2 } }, "float64", gt.tensor { { 0.1 }, doubles { 0.2 } })
      assert_holds({ { 1 } }, "float32", gt.tensor({ doubles { 1 + TINY } }, { dtype = "float32" }))
    end)

    it("has its elements and rows read, written and printed", function()
      local t = gt.zeros({ 3, 2 }, there):set(1, 2, 0.1)
      t[2][1], t[3] = 1e300, { 1 / 3, 1790000001 }
      assert.same({ 0.1, 1e300, 1 / 3 }, { t:get(1, 2), t[2][1], t:to "cpu"[3][1] })
      assert.equal(("gtrain.tensor 2, float64, %s\n{0.33333333333333, 1790000001}"):format(device), tostring(t[3]))
    end)

    it("is rearranged", function()
      local t = doubles { { 0.1, 0.2 }, { 0.3, 0.4 }, { 0.6, 0.7 } }
      assert_holds({ { 0.1, 0.3, 0.6 }, { 0.2, 0.4, 0.7 } }, "float64", t:transpose())
      assert_holds({ { 0.6, 0.7 }, { 0.1, 0.2 } }, "float64", t:rows { 3, 1 })
      assert_holds({ { 0.2 }, { 0.4 }, { 0.7 } }, "float64", t:columns(2, 2))
      assert_holds({ { 0.3, 0.4 }, { 0.3, 0.4 } }, "float64", t[2]:expand { 2, 2 })
      assert_holds({ { 0.6, 0.6 }, { 0.7, 0.7 } }, "float64", t[3]:reshape { 2, 1 }:expand { 2, 2 })
      assert_holds({ 16777217, 0.1, 0.2, 0.5, 0.9 }, "float64",
        gt.cat { integers { 16777217 }, t[1], floats { 0.5 }, { 0.9 } })
      assert_holds({ { 0.9, 0.3 }, { 1.1, 0.4 } }, "float64", gt.stack({ { 0.9, 1.1 }, t[2] }, 2))
    end)

    it("goes through each elementwise operation", function()
      local values = each(gt.arange(1100):totable(), function(i) return i / 7 - 0.1 end) -- more than two strips
      local t = doubles(values)
      for _, exact in ipairs {
        function(a) return a + 0.1 end, function(a) return 0.1 - a end, function(a) return a * a end,
        function(a) return 1e300 / a end, function(a) return -a end, function(a) return a ^ 2 end,
        function(a) return a % -0.3 end,
      } do
        assert_holds(each(values, exact), "float64", exact(t))
      end
      for name, plain in pairs {
        abs = math.abs, floor = math.floor, exp = math.exp, log = math.log, sqrt = math.sqrt,
        sin = math.sin, cos = math.cos, tan = math.tan, atan = math.atan,
        tanh = function(a) return 1 - 2 / (math.exp(2 * a) + 1) end,
        sigmoid = function(a) return 1 / (1 + math.exp(-a)) end,
      } do
        assert_close(each(values, plain), t[name](t), NEARLY)
      end
      assert_close(each(values, function(a) return a ^ 0.3 end), t ^ 0.3, NEARLY)
      assert_holds({ 0.1, 0.2, 1e300 }, "float64", doubles { 0, 0.2, 1e300 }:clamp(0.1))
      assert_holds({ 0.1 / 3 }, "float64", doubles { 0.1 }:map(function(a) return a / 3 end))
    end)

    it("is compared in full", function()
      local t = doubles { 1 - TINY, 1, 1 + TINY }
      for name, mask in pairs {
        lt = { 1, 0, 0 }, le = { 1, 1, 0 }, gt = { 0, 0, 1 }, ge = { 0, 1, 1 }, eq = { 0, 1, 0 },
      } do
        assert_holds(mask, "int32", t[name](t, 1))
      end
      assert.is_true(t:allclose({ 1 - TINY, 1, 1 + TINY }, { rtol = 0, atol = 0 }))
      assert.is_false(t:allclose({ 1, 1, 1 }, { rtol = TINY / 2, atol = 0 }))
    end)

    it("promotes the other operands", function()
      local t = doubles { { 0, 0 }, { 0.1, 0.2 } }[2]
      assert_holds({ 0.1 + 0.5, 0.2 + 2 }, "float64", floats { 0.5, 2 } + t)
      assert_holds({ 0.1 * 16777217, 0.2 }, "float64", t * integers { 16777217, 1 })
      assert_holds({ 0, 0 }, "float64", { 0.1, 0.2 } - t)
      assert_holds({ 0.3, 0.2 }, "float64", gt.where(integers { 1, 0 }, 0.3, t))
    end)

    it("does not promote as a condition, where the smallest number is true", function()
      local condition = doubles { 1e-300, 0 }
      assert_holds({ 16777217, 2 }, "int32", gt.where(condition, integers { 16777217, 0 }, 2))
      assert_holds({ 1, 2 }, "float32", gt.where(condition, { 1 + TINY, 0 }, 2))
      assert_raises("does not fit int32", function() gt.where(condition, 1 << 31, 2) end)
    end)

    it("is reduced", function()
      local t = doubles { { 1, 1 + 2 * TINY }, { 1 + TINY, 1 } }
      assert.equal(4 + 3 * TINY, t:sum())
      assert.equal(2 + TINY, t[2]:sum())
      assert_holds({ 2 + TINY, 2 + 2 * TINY }, "float64", t:sum(1))
      assert_holds({ 1 + TINY, 1 + TINY / 2 }, "float64", t:mean(2))
      assert_holds({ TINY, TINY / 2 }, "float64", t:std(2, { correction = 0 }))
      assert_close({ 5e100 }, doubles { { 3e100, 4e100 } }:norm(2), NEARLY)
      assert_holds({ 1 + TINY, 1 + 2 * TINY }, "float64", (t:max(1)))
      assert_holds({ 2, 1 }, "int32", t:argmax(1))
      assert_holds({ 1, 2 }, "int32", select(2, t:min(2)))
      assert_holds({ 5000 + 5000 * 2 ^ -30 }, "float64", doubles { 1 + 2 ^ -30 }:expand { 1, 5000 }:sum(2))
    end)

    it("is sorted by all of its bits, with equal values in their order", function()
      local values, rising, falling = {}, {}, {}
      for i = 1, 300 do
        values[i], rising[i], falling[i] = (i % 3 - 1) * (1 + i * 37 % 50 * 2 ^ -25) * 1e100, i, i
      end
      table.sort(rising, function(a, b) return values[a] < values[b] or values[a] == values[b] and a < b end)
      table.sort(falling, function(a, b) return values[a] > values[b] or values[a] == values[b] and a < b end)
      assert_holds(rising, "int32", doubles(values):argsort())
      assert_holds(falling, "int32", doubles(values):argsort { descending = true })
      assert_holds({ 4, 2, 3, 5, 1 }, "int32", doubles { 0 / 0, 0.0, -0.0, -math.huge, math.huge }:argsort())
      assert_holds({ { 1 + TINY, 0.2 } }, "float64", (doubles { { 1, 0.2 }, { 1 + TINY, 0.1 } }:topk(1, 1)))
    end)

    it("gives its softmax", function()
      local e = math.exp(0.1)
      assert_close({ { 1 / (1 + e), e / (1 + e) } }, doubles { { 0, 0.1 } }:softmax(), NEARLY)
    end)

    it("gives a dot product", function() assert.equal(0.1 * 0.3, doubles { 0.1 }:matmul { 0.3 }) end)

    it("is multiplied as a matrix", function()
      assert_holds({ { 3 + TINY }, { 1 + 2 * TINY } }, "float64",
        doubles { { 1 + TINY, 1 }, { 1, TINY } }:matmul(floats { { 1 }, { 2 } }))
    end)
  end)

  if device:find "^opencl" then
    it("keeps, moves and reduces float64 on a device without doubles, but refuses arithmetic", function()
      local output = support.run({ "--device", device, "-e", [[
        local gt = require "gtrain"
        local t = gt.tensor({ 0.1 }, { device = gt.device(), dtype = "float64" }):expand { 1, 2 }
        print(t:sum(2)[1] == 0.2, (gt.ones(1, { device = gt.device() }) * 3)[1], pcall(t.exp, t))]] },
        nil, { GTRAIN_EMULATE_DOUBLES = "1" })
      assert.matches("^true\t3.0\tfalse\t.*exp: device '.*' has no float64 arithmetic", output)
    end)
  end
end)

describe("random float64 tensors", function()
  it("have the right moments, and bits that float32 lacks", function()
    gt.seed(1)
    for name, moments in pairs { rand = { 0.5, math.sqrt(1 / 12) }, randn = { 0, 1 } } do
      local t = gt[name](40001, FLOAT64)
      assert_close(moments, { t:mean(), t:std() }, { atol = 0.02 })
      assert.equal(0, t:eq(gt.tensor(t, { dtype = "float32" })):sum())
      assert.is_true((t * 2 ^ 50 % 1):gt(0):mean() > 0.5)
    end
  end)
end)

describe("float64 in files", function()
  local function read(name, contents) return gt.read(support.temporary_file(name, contents), FLOAT64) end

  local function npy(descr, shape, data, fortran)
    local header = ("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n"):format(descr, fortran or "False", shape)
    return "\x93NUMPY\1\0" .. string.pack("<s2", header) .. data
  end

  it("is read from every format", function()
    local expected, by_rows = { { 0.1, 1e300 }, { -1 / 3, 4 } }, string.pack("<dddd", 0.1, 1e300, -1 / 3, 4)
    local array = npy("<f8", "2, 2", by_rows)
    local header = '{"t":{"dtype":"F64","shape":[2,2],"data_offsets":[0,32]}}'
    for _, tensor in ipairs {
      read("t.npy", array),
      read("t.npy", npy(">f8", "2, 2", string.pack(">dddd", 0.1, -1 / 3, 1e300, 4), "True")),
      read("t.npz", zip { { name = "t.npy", data = array, size = #array, checksum = support.crc32(array) } }).t,
      read("t.safetensors", string.pack("<s8", header) .. by_rows).t,
      read("t.idx", string.pack(">BBBBI4I4dddd", 0, 0, 0x0e, 2, 2, 2, 0.1, 1e300, -1 / 3, 4)),
      read("t.mtx", "%%MatrixMarket matrix array real general\n2 2\n0.1\n-0.3333333333333333\n1e300\n4\n"),
      (read("t.csv", "0.1,1e300\n-3.333333333333333148e-01,4\n")),
    } do
      assert_holds(expected, "float64", tensor)
    end
  end)

  it("is what narrower floats and integers become when it is asked for", function()
    assert_holds({ 13421773 * 2 ^ -27 }, "float64", read("t.npy", npy("<f4", "1,", string.pack("<f", 0.1))))
    assert_holds({ 16777217 }, "float64", read("t.npy", npy("<i4", "1,", string.pack("<i4", 16777217))))
    assert_holds({ (1 << 40) + 1 }, "float64", read("t.npy", npy("<i8", "1,", string.pack("<i8", (1 << 40) + 1))))
    assert_holds({ { 5000000001 } }, "float64",
      read("t.mtx", "%%MatrixMarket matrix array integer general\n1 1\n5000000001\n"))
  end)

  it("is the only other dtype that can be asked for", function()
    for _, name in ipairs { "t.npy", "t.csv" } do
      assert_raises("int32", function() gt.read(support.temporary_file(name, "1\n"), { dtype = "int32" }) end)
    end
  end)

  it("keeps every bit when it is written", function()
    local values = { 0.1 + 0.2, -0.0, 5e-324, 1.7976931348623157e308, 2 ^ 53 + 2 }
    for i = #values + 1, 200 do values[i] = math.sin(i) * 10.0 ^ (3 * i - 300) end
    local t = gt.tensor(values, FLOAT64):reshape { -1, 2 }
    local function bits(list) return string.pack(("<d"):rep(#list), table.unpack(list)) end
    for name, value in pairs { ["t.npy"] = t, ["t.safetensors"] = { t = t }, ["t.csv"] = t, ["t.tsv.gz"] = t } do
      local path = support.temporary_file(name)
      gt.write(path, value)
      local back = gt.read(path, FLOAT64)
      assert.equal(bits(values), bits((back.t or back):reshape(-1):totable()), name)
    end
    local stream <close> = io.tmpfile()
    gt.write(stream, t:rows(1, 1))
    stream:seek "set"
    assert.equal("0.30000000000000004,-0\n", stream:read "a")
  end)
end)

describe("a float64 data set", function()
  local TIMES = "t,y\n1790000001,5000000001\n1790000002,5000000002\n"

  local function read(contents, options)
    options.quiet, options.target = true, "y"
    return gt.data.csv(support.temporary_file("table.csv", contents), options)
  end

  local function read_doubles(contents) return read(contents, { dtype = "float64" }) end

  it("holds numbers, means, categories and ids in full", function()
    local data = read("a,c,id,y\n0.1,p,v,1e300\nNA,q,u,0.7\n0.2,p,v,-0.1\n", { dtype = "float64", ids = "id" })
    assert_close({ { 0.1, 1, 0, 2 }, { 0.15, 0, 1, 1 }, { 0.2, 1, 0, 2 } }, data.x, NEARLY)
    assert_holds({ 1e300, 0.7, -0.1 }, "float64", data.y)
    assert_holds({ 2, 1 }, "int32", read_doubles "a,y\n1,q\n2,p\n".y)
    assert_raises("1e400, which does not fit float64", function() read_doubles "a,y\n1e400,1\n2,2\n" end)
  end)

  it("takes no offset off large whole numbers, unless like has one", function()
    local data = read_doubles(TIMES)
    assert_holds({ { 1790000001 }, { 1790000002 } }, "float64", data.x)
    assert_holds({ 5000000001, 5000000002 }, "float64", data.y)
    assert_holds({ { 1790000001.1 - 1790000001 } }, "float64",
      read("t\n1790000001.1\n", { like = read(TIMES, {}), dtype = "float64" }).x)
  end)

  it("gives its dtype to a file that is read like it", function()
    local train = read_doubles(TIMES)
    assert_holds({ { 1790000003 }, { 1790000001.5 } }, "float64", read("t\n1790000003\nNA\n", { like = train }).x)
    assert_holds({ { 1 } }, "float32", read("t\n1\n", { like = train, dtype = "float32" }).x)
  end)

  it("is split in full, with a table beside it", function()
    local _, rest = gt.data.split({ x = gt.tensor({ 0.1, 0.2 }, FLOAT64), y = { 0.3, 0.4 } }, 0.5, { shuffle = false })
    assert_holds({ 0.2 }, "float64", rest.x)
    assert_holds({ 0.4 }, "float64", rest.y)
  end)

  it("is aligned in full", function()
    local train = read_doubles "a,b,y\n0.1,0.7,1\n0.1,0.7,2\n"
    local other = read_doubles "b,a,y\n0.2,1e300,1\nNA,0.3,2\n0.4,0.6,3\n"
    assert_holds({ { 1e300, 0.2 }, { 0.3, 0.7 }, { 0.6, 0.4 } }, "float64", align(other, train.encoding, "data").x)
  end)

  it("is aligned with a float32 one, in both directions", function()
    local wide, narrow = read_doubles(TIMES), read(TIMES, {})
    assert_holds({ { 0 }, { 1 } }, "float64", align(wide, narrow.encoding, "data").x)
    assert_holds({ 5000000001, 5000000002 }, "float64", align(narrow, wide.encoding, "data").y)
  end)

  it("gives its dtype to the encoding of a graph that it refits", function()
    local kept = read(TIMES, {}).encoding
    local graph = { encoding = function() return kept end, size = function() return { inputs = 1, outputs = 1 } end }
    local merged = refit(graph, read_doubles(TIMES).encoding)
    assert.same({ "float64", 1790000001 }, { merged.dtype, merged.features[1].offset })
    assert.is_nil(kept.dtype)
  end)
end)
