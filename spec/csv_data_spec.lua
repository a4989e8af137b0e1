-- From cells to tensors: gt.data.csv and gt.data.split.
local gt = require "gtrain"
local support = require "spec.support"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local folder = support.temporary_folder()

---The data set, and what was printed while reading it.
local function read(contents, options)
  local stderr, log <close> = io.stderr, io.tmpfile()
  rawset(io, "stderr", log)
  local _ <close> = setmetatable({}, { __close = function() rawset(io, "stderr", stderr) end })
  local data = gt.data.csv(support.write_file(folder .. "/table.csv", contents), options)
  log:seek "set"
  return data, log:read "a"
end

local function assert_notice(text, notices)
  assert.matches(text, notices, 1, true)
  assert.equal(1, select(2, notices:gsub("\n", "")))
end

local function lines(count, format)
  local all = {}
  for i = 1, count do all[i] = format:gsub("#", i) end
  return table.concat(all, "\n") .. "\n"
end

local PETS = "kind,colour,mass,age\ndog,red,10,1\ncat,Blue,2,3\ndog,red,6,5\n"

describe("gt.data.csv", function()
  it("makes one-hot features and labels in byte order, silently", function()
    local data, notices = read(PETS, { target = "kind" })
    assert.same({ "colour=Blue", "colour=red", "mass", "age" }, data.features)
    assert.same({ { 0, 1, 10, 1 }, { 1, 0, 2, 3 }, { 0, 1, 6, 5 } }, data.x:totable())
    assert.same({ { "cat", "dog" }, { 2, 1, 2 }, "int32" }, { data.classes, data.y:totable(), data.y:dtype() })
    assert.equal("", notices)
  end)

  it("gives a vector for a target of numbers", function()
    local data = read(PETS, { target = 3, drop = { "kind", 2 } })
    assert.same({ { { 1 }, { 3 }, { 5 } }, { 10, 2, 6 } }, { data.x:totable(), data.y:totable(), data.classes })
  end)

  it("gives several targets in the order asked for", function()
    assert.same({ { 1, 10 }, { 3, 2 }, { 5, 6 } }, read(PETS, { target = { "age", "mass" } }).y:totable())
  end)

  it("has no y without a target", function() assert.is_nil(read(PETS).y) end)

  it("classifies numbers in numeric order, however spelled", function()
    local data = read("a,q\n1,10\n2,9\n3,9.0\n4,-0.5\n", { target = "q", classify = true })
    assert.same({ { -0.5, 9, 10 }, { 3, 2, 2, 1 } }, { data.classes, data.y:totable() })
  end)

  it("makes categories of numbers on request", function()
    assert.same({ "zip=7", "zip=10" }, read("zip\n10\n7\n", { categorical = "zip" }).features)
  end)

  it("takes a number among more words as a category", function()
    assert.same({ "size=-", "size=2", "size=L", "size=M" }, read("size\nL\n2\nM\n-\n").features)
  end)

  it("finds a name typed in another case", function()
    assert.same({ 2 }, read("a,Body Mass\n1,2\n", { target = "body_mass" }).y:totable())
  end)

  it("tells repeated names apart", function() assert.same({ "a", "a (2)" }, read("a,a\n1,2\n").features) end)

  it("reads numbers as Lua does", function()
    local texts = {
      "0.1", "+.5", "5.", "1e-45", "3.4028234e38", "007", "0.000000000000000000000012345678901234567890123",
      "123456789012345678901234567890", "16777217", "-1E-999999",
    }
    local expected = {}
    for i, text in ipairs(texts) do expected[i] = string.unpack("f", string.pack("f", tonumber(text))) end
    assert.same({ expected }, read(table.concat(texts, ",")).x:totable())
  end)

  it("obeys decimal", function()
    assert.same({ { 1234, 2 } }, read("a;b\n1,234;2\n", { decimal = "." }).x:totable())
    assert_close({ { 1.234, 2000 } }, read("a;b\n1,234;2.000\n", { decimal = "," }).x)
  end)

  it("settles the decimal mark by a row far down", function()
    assert_close(1.234, read("a;b\n" .. lines(1000, "1,234;#") .. "0,5;1\n").x:get(1, 1))
  end)

  it("ignores the listed units", function()
    local data = read('a,b\n"$1,200",5 kg\n-$3,6kg\n', { units = { "$", "kg" } })
    assert.same({ { 1200, 5 }, { -3, 6 } }, data.x:totable())
  end)

  it("notices categories that differ only in spelling", function()
    for _, other in ipairs { "CAFé", "café.", "cafe\u{301}", "ｃａｆé" } do
      assert_notice("count as two categories", select(2, read("a,b\ncafé,1\n" .. other .. ",2\n")))
    end
  end)

  it("notices a column with many categories", function()
    assert_notice("becomes 101 one-hot columns", select(2, read("day,b\n" .. lines(101, "d#,1"):rep(2))))
  end)

  it("notices a row of totals", function() assert_notice("'Total'", select(2, read "a,b\nx,1\nTotal,1\n")) end)

  it("notices an empty column, and leaves it out", function()
    local data, notices = read "a,b\n1,\n2,NA\n"
    assert.same({ "a" }, data.features)
    assert_notice("column 2 (b) is empty", notices)
  end)

  describe("with missing cells", function()
    local GAPS = "a,c,y\n1,u,p\nNA,v,q\n5,,p\n?,u,q\n-,u,q\n"

    it("fills in the mean or zeros, with one notice", function()
      local data, notices = read(GAPS, { target = "y" })
      assert.same({ { 1, 1, 0 }, { 3, 0, 1 }, { 5, 0, 0 }, { 3, 1, 0 }, { 3, 1, 0 } }, data.x:totable())
      assert_notice("4 missing cells (a, c; first at line 3)", notices)
    end)

    it("is silent when asked", function() assert.equal("", select(2, read(GAPS, { quiet = true }))) end)

    it("drops rows, and the categories that only they had", function()
      local data, notices = read(GAPS, { target = "y", missing = "drop" })
      assert.same({ { { 1, 1 } }, { "p" } }, { data.x:totable(), data.classes })
      assert_notice("dropped 4 rows", notices)
    end)

    it("keeps a row whose gap is in a dropped column", function()
      assert.equal(2, #read("a,b,\n1,,\n2,3,\n", { drop = "b", missing = "drop" }).x)
    end)

    it("raises on request", function()
      assert_raises("line 3, column 1 (a) is missing", function() read(GAPS, { missing = "error" }) end)
    end)

    it("leaves NaN on request", function()
      local value = read(GAPS, { missing = "nan" }).x:get(2, 1)
      assert.is_true(value ~= value)
    end)

    it("drops a row without its target before taking means", function()
      local data, notices = read("a,y\n1,1\n100,\n3,2\n", { target = "y" })
      assert.same({ { { 1 }, { 3 } }, 2 }, { data.x:totable(), data.encoding.features[1].mean })
      assert_notice("dropped 1 row with a missing target (first at line 3)", notices)
    end)

    it("takes further spellings, numbers among them", function()
      local data = read("a,b\n1,1\n-999.0,2\nunknown,3\n3,4\n", { na = { "unknown", -999 } })
      assert.same({ 1, 2, 2, 3 }, data.x:transpose()[1]:totable())
    end)

    it("keeps None as a class", function()
      assert.same({ "None", "Some" }, read("a,y\n1,None\n2,Some\n", { target = "y" }).classes)
    end)
  end)

  for message, case in pairs {
    ["line 3, column 2 (b) holds 'oops' in a column of numbers"] = { "a,b\n1,2\n3,oops\n5,6\n" },
    ["line 1002, column 1 (a) holds 'ca. 5'"] = { "a,b\n" .. lines(1000, "#,1") .. "ca. 5,1\n" },
    ["holds 'n.d.' in a column of numbers (3 cells"] = { "a,b\n1.5,1\nn.d.,2\nn.d.,3\nn.d.,4\n" },
    ["holds 'inf'"] = { "a,b\n1,2\n3,inf\n" },
    ["holds '1,23,4'"] = { "a;b\n1;2\n3;1,23,4\n" },
    ["header_rows = 2"] = { "a,b\nmm,kg\n1,2\n3,4\n" },
    ["holds 'x' among numbers"] = { "a,y\n1,1\n2,x\n3,2\n", { target = "y", classify = true } },
    ["1e39, which does not fit float32"] = { "a,b\n1,1e39\n" },
    ['line 2, column 1 (a) holds 1,234, which is 1234 with decimal = "." and 1.234 with decimal = ","'] = {
      "a;b\n1,234;2\n",
    },
    ["holds 1.234, which is 1.234"] = { "a;b\n1.234;2\n" },
    ["line 4, column 1 (a) holds '2,5', but line 2 holds '1.5'"] = { "a;b\n1.5;1\n1.5;2\n2,5;3\n" },
    ["holds '1,5', which is not a number with decimal"] = { "a;b\n1,5;1\n", { decimal = "." } },
    ['units = { "$" }'] = { "a,b\n$1,1\n$2.50,2\n$3,3\n" },
    ['units = { "kg" }'] = { "a,b\n1 kg,1\n2 kg,2\n3 kg,3\n" },
    ["Put the minus sign before"] = { "a,b\n(1),1\n(2),2\n(3),3\n" },
    ['30 different values in 30 rows, like an id. Leave it out with drop = "id"'] = { "id,b\n" .. lines(30, "u#,#") },
    ["the limit is 10000"] = { "id,b\n" .. lines(10001, "u#,#"), { categorical = "id" } },
    ["did you mean 'colour'"] = { PETS, { target = "color" } },
    ["target is column 5, but the table has 4"] = { PETS, { target = 5 } },
    ["no header was found"] = { "1,2\n3,4\n", { target = "y" } },
    ["columns 1 and 2 are both called 'a'"] = { "a,a\n1,2\n", { target = "a" } },
    ["both the target and dropped"] = { PETS, { target = 1, drop = "kind" } },
    ["several targets must all be numbers"] = { PETS, { target = { "kind", "age" } } },
    ["classify needs one target"] = { PETS, { classify = true } },
    ["no column is left for x"] = { "a\n1\n", { target = "a" } },
    ["there are no rows"] = { "a,b\n" },
    ["each lacks its target"] = { "a,b\n1,\n", { target = "b" } },
    ["did you mean 'mean'"] = { PETS, { missing = "means" } },
  } do
    it("raises: " .. message, function() assert_raises(message, function() read(case[1], case[2]) end) end)
  end

  it("gives the same under a locale with a decimal comma", function()
    local locale = support.temporary_folder()
    local source = support.temporary_file("comma",
      'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    support.shell(("localedef -c -i %s %s"):format(support.quote(source), support.quote(locale .. "/comma")))
    local script = [[
      if not os.setlocale("comma", "numeric") then os.exit(3) end
      local gt, path = require "gtrain", arg[1]
      gt.write(path, { { 0.5, 1.5e-30 } })
      local same = gt.data.csv(path).x:allclose({ { 0.5, 1.5e-30 } }, { atol = 0 })
      io.write(io.open(path):read "a", tostring(same), " ", 0.5)]]
    local output, status = support.run({ "-", folder .. "/locale.csv" }, script, { LOCPATH = locale })
    if status == 3 then return pending "needs localedef" end
    assert.equal("0.5,1.5e-30\ntrue 0,5", output)
  end)
end)

describe("gt.data.csv with like", function()
  local train = read(PETS, { target = "kind" })

  it("matches columns by name, and ignores others", function()
    local data = read("age,note,Mass,colour\n7,hi,8,red\n", { like = train })
    assert.same({ { 0, 1, 8, 7 } }, data.x:totable())
    assert.same({ train.features, train.classes }, { data.features, data.classes })
    assert.is_nil(data.y)
  end)

  it("labels a target as in training", function()
    assert.same({ 2 }, read("colour,mass,age,kind\nred,1,2,dog\n", { like = train }).y:totable())
  end)

  it("fills blanks with the training means", function()
    local data, notices = read("colour,mass,age\n,,9\nred,100,\n", { like = train })
    assert.same({ { 0, 0, 6, 9 }, { 0, 1, 100, 3 } }, data.x:totable())
    assert_notice("the training mean", notices)
  end)

  it("tells of a blank line between rows, after which rows and lines are out of step", function()
    local data, notices = read("colour,mass,age\nred,1,2\n,,\nred,3,4\n", { like = train })
    assert.equal(2, #data.x)
    assert_notice("a blank line before line 4 is not a row", notices)
    assert.equal("", select(2, read("colour,mass,age\n\nred,1,2\nred,3,4\n,,\n", { like = train })))
  end)

  it("makes an unseen category all zeros, with a notice", function()
    local data, notices = read("colour,mass,age\nred,1,2\n7,1,2\n", { like = train })
    assert.same({ 0, 0, 1, 2 }, data.x[2]:totable())
    assert_notice("line 3, column 1 (colour) holds the unseen category '7'", notices)
  end)

  it("keeps every row, and gives no y, when a target is blank or unseen", function()
    for _, kind in ipairs { "", "fish" } do
      local data, notices = read("kind,colour,mass,age\ndog,red,1,2\n" .. kind .. ",red,3,4\n", { like = train })
      assert.same({ 2 }, { #data.x, data.y })
      assert_notice("so there is no y", notices)
    end
  end)

  it("matches by position when training had no header", function()
    local plain = read("9,M,1.5\n8,B,2.5\n7,M,3.5\n", { target = 2, drop = 1 })
    for _, contents in ipairs { "5,B,4.5\n", "5,4.5\n", "4.5\n" } do
      assert.same({ { 4.5 } }, read(contents, { like = plain }).x:totable())
    end
  end)

  it("maps classes of numbers however they are spelled", function()
    local graded = read("a,q\n1,5\n2,7\n", { target = "q", classify = true })
    assert.same({ 2, 1 }, read("q;a\n7,0;1\n5;2\n", { like = graded }).y:totable())
  end)

  it("remembers na, units and the decimal mark", function()
    local source = read("a;b\n1,5 kg;1\n2,5 kg;3\n", { na = "gone", units = "kg" })
    assert_close({ { 1.234, 2 } }, read("a;b\n1,234 kg;gone\n", { like = source }).x)
  end)

  it("takes an encoding that went through JSON, from an encoding method", function()
    local json = require "dkjson"
    local model = { encoding = function() return (json.decode(json.encode(train.encoding))) end }
    assert.same(train.x:totable(), read(PETS, { like = model }).x:totable())
  end)

  for message, case in pairs {
    ["it lacks age, which the training file had"] = { "colour,mass\nred,1\n", {} },
    ["line 2, column 2 (mass) holds 'big'"] = { "colour,mass,age\nred,big,1\n", {} },
    ["to match by position, give header = false"] = { "red,1,2\n", {} },
    ["this one has 2; expected 4, or 3 without the target"] = { "1,2\n", { header = false } },
    ["columns 2 and 4 are both called 'mass'"] = { "colour,mass,age,mass\nred,1,2,3\n", {} },
    ["like keeps every row"] = { PETS, { missing = "drop" } },
    ['like sets the target, which is not "age"'] = { PETS, { target = "age" } },
    ["has no column encoding"] = { PETS, { like = { x = train.x } } },
    ["encoding of like is damaged"] = { PETS, { like = { encoding = { features = { { name = 1 } } } } } },
  } do
    case[2].like = case[2].like or train
    it("raises: " .. message, function() assert_raises(message, function() read(case[1], case[2]) end) end)
  end
end)

describe("the shared tables", function()
  if not support.shared_data "penguins.csv" then return pending "needs the shared data" end
  for _, case in ipairs {
    { "penguins.csv", { target = "species" }, { 344, 10 }, 152 + 2 * 68 + 3 * 124 },
    { "wdbc.csv", { target = 2, drop = 1 }, { 569, 30 }, 357 + 2 * 212 },
    { "winequality-red.csv", { target = "quality" }, { 1599, 11 }, 9012 },
    { "housing.csv", { target = "median_house_value" }, { 20640, 13 }, 4269504061 },
  } do
    it(case[1] .. " has its known shape and targets", function()
      local data = read(support.read_file(support.shared_data(case[1])), case[2])
      assert.same({ case[3], case[4] }, { data.x:shape(), data.y:sum() })
    end)
  end
end)

describe("gt.data.split", function()
  local data = read("n,y\n" .. lines(70, "#,a") .. lines(25, "10#,b") .. lines(5, "20#,c"), { target = "y" })

  local function class_sizes(part)
    local sizes = { 0, 0, 0 }
    for _, label in ipairs(part.y) do sizes[label] = sizes[label] + 1 end
    return sizes
  end

  it("gives each class its share", function()
    local first, second = gt.data.split(data, 0.8)
    assert.same({ { 56, 20, 4 }, { 14, 5, 1 } }, { class_sizes(first), class_sizes(second) })
  end)

  it("gives the fraction exactly when shares must be rounded", function()
    assert.same({ 23, 8, 2 }, class_sizes(gt.data.split(data, 0.33)))
  end)

  it("uses every row once, with its own target", function()
    local labels = {}
    for i, row in ipairs(data.x) do labels[row[1]] = data.y[i] end
    for _, part in ipairs { gt.data.split(data, 0.5) } do
      for i, row in ipairs(part.x) do
        assert.equal(labels[row[1]], part.y[i])
        labels[row[1]] = nil
      end
    end
    assert.is_nil(next(labels))
  end)

  it("shuffles as the seed says", function()
    local function order(seed)
      gt.seed(seed)
      return gt.data.split({ x = data.x }, 0.5).x:totable()
    end
    assert.same(order(1), order(1))
    assert.are_not.same(order(1), order(2))
  end)

  it("keeps the order without shuffle", function()
    local first, second = gt.data.split({ x = { 1, 2, 3, 4 }, y = { 5, 6, 7, 8 } }, 0.75, { shuffle = false })
    assert.same({ { 1, 2, 3 }, { 8 } }, { first.x:totable(), second.y:totable() })
  end)

  it("keeps the encoding in both parts", function()
    for _, part in ipairs { gt.data.split(data, 0.5) } do
      assert.same({ data.encoding, { "n" }, { "a", "b", "c" } }, { part.encoding, part.features, part.classes })
    end
  end)

  it("refuses what cannot be split", function()
    assert_raises("must be at most 1, got 80", function() gt.data.split(data, 80) end)
    assert_raises("leaves one part with none", function() gt.data.split(data, 0.999) end)
    assert_raises("x has 2 rows and y has 1", function() gt.data.split({ x = { 1, 2 }, y = { 1 } }, 0.5) end)
  end)
end)
