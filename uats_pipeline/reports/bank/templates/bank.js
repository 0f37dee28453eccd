// Users' text only ever reaches the page as text nodes, or through Tabulator's own escaping.
const records = JSON.parse(document.getElementById("records").textContent);
const byId = (id) => document.getElementById(id);
const fixed = (digits) => (value) => (value == null ? "" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, ""));
const share = (value) => (value == null ? "" : `${Math.round(100 * value)}%`);
const count = (value) => (value == null ? "" : value.toLocaleString("en"));

function rowsOf(part, item) {
  const columns = Object.entries(records[part]);
  const rows = [];
  columns[0][1].forEach((_, at) => {
    if (item === undefined || records[part].item[at] === item) {
      const row = { id: at };
      for (const [name, values] of columns) row[name] = values[at];
      rows.push(row);
    }
  });
  return rows;
}

function element(tag, attributes, ...children) {
  const isDrawn = ["svg", "line", "polyline", "circle", "text"].includes(tag);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function curve(bands) {
  const x = (ability) => 45 + 55 * (Math.max(-3, Math.min(3, ability)) + 3);
  const y = (part) => 190 - 180 * part;
  const label = (left, top, text) => element("text", { x: left, y: top, "text-anchor": "middle" }, text);
  const most = Math.max(...bands.map((band) => band.attempts));
  const drawing = element(
    "svg",
    { viewBox: "0 0 390 228", class: "themed", role: "img", "aria-label": "Share of the marks by ability" },
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((part) => [
      element("line", { x1: x(-3), x2: x(3), y1: y(part), y2: y(part), class: "axis" }),
      label(22, y(part) + 4, share(part)),
    ]),
    ...[-3, -2, -1, 0, 1, 2, 3].map((ability) => label(x(ability), 206, ability)),
    label(x(0), 223, "Ability"),
    element("polyline", { class: "fitted", points: bands.map((band) => `${x(band.ability)},${y(band.expected)}`).join(" ") }),
    ...bands
      .filter((band) => band.observed != null)
      .map((band) => element("circle", { cx: x(band.ability), cy: y(band.observed), r: 2 + 4 * Math.sqrt(band.attempts / most) })),
  );
  const caption = "The line is the share of the marks that the model expects." + (most ? " The dots are what students earned." : "");
  return element("figure", {}, drawing, element("figcaption", {}, caption));
}

function section(title, rows, columns) {
  if (!rows.length) return [];
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell, at) => element(tag, at ? {} : { class: "text" }, cell)));
  const lines = rows.map((row) => line("td", Object.values(columns).map((cell) => cell(row) ?? "")));
  const table = element("table", { class: "dense" }, element("thead", {}, line("th", Object.keys(columns))), ...lines);
  return [element("h3", {}, title), element("div", { class: "scroll" }, table)];
}

function show(item) {
  const withError = (name) => item[name] == null ? null : fixed(2)(item[name]) + (item[`${name}_se`] == null ? "" : ` ± ${fixed(2)(item[`${name}_se`])}`);
  const facts = {
    Status: item.status && item.status + (item.reason ? ` (${item.reason})` : ""),
    Flags: item.flags,
    Key: item.key,
    "Likely key": item.likely_key,
    Skills: item.skills,
    Responses: count(item.responses),
    Share: share(item.proportion_correct),
    "Item-rest": fixed(2)(item.item_rest),
    Discrimination: withError("discrimination"),
    Difficulty: withError("difficulty"),
    Exposure: share(item.exposure),
    Omitted: share(item.omitted),
    "Median seconds": fixed(0)(item.median_seconds),
    Infit: fixed(2)(item.infit),
    Outfit: fixed(2)(item.outfit),
  };
  const bands = rowsOf("item_curves", item.id);
  byId("details").replaceChildren(
    element("h2", {}, `Item ${item.item_id}`),
    element("p", {}, Object.entries(facts).filter(([, value]) => value).map(([name, value]) => `${name}: ${value}.`).join(" ")),
    ...(bands.length ? [curve(bands)] : []),
    ...section("Options", rowsOf("options", item.id), {
      Option: (row) => row.option + (row.is_key ? " (key)" : ""),
      "Chosen by": (row) => share(row.share),
      "Correlation with the rest": (row) => fixed(2)(row.option_rest),
    }),
    ...section("Differential item functioning (DIF)", rowsOf("dif", item.id), {
      Group: (row) => `${row.group}, against ${row.reference_group}`,
      "Delta (below 0 is harder)": (row) => `${fixed(2)(row.delta)} ± ${fixed(2)(row.delta_se)}`,
      Size: (row) => ({ A: "negligible (A)", B: "moderate (B)", C: "large (C)" })[row.category],
    }),
    ...section("History, in each release's own model", rowsOf("history", item.id), {
      Release: (row) => row.release,
      Status: (row) => [row.status, row.reason, row.drifted && "drifted"].filter(Boolean).join(", "),
      Responses: (row) => count(row.responses),
      Slope: (row) => fixed(2)(row.discrimination),
      Difficulty: (row) => fixed(2)(row.difficulty),
    }),
  );
  byId("item").showModal();
}

// A spreadsheet would run text such as =1+1 as a formula. The apostrophe keeps it text.
const asText = (value) => (typeof value === "string" ? value.replace(/^(?=[=+\-@\t\r])/, "'") : value);
const inNumberOrder = new Intl.Collator("en", { numeric: true }).compare;
const text = (field, title, minWidth, responsive) => ({
  field, title, minWidth, responsive, widthGrow: 2, variableHeight: true, sorter: (a, b) => inNumberOrder(a ?? "", b ?? ""),
});
const number = (field, title, minWidth, responsive, format) => ({
  field, title, minWidth, responsive, hozAlign: "right", sorter: "number", sorterParams: { alignEmptyValues: "bottom" },
  formatter: (cell) => format(cell.getValue()),
});
const columns = [
  { ...text("item_id", "Item", 90, 0), formatter: (cell) => element("button", {}, cell.getValue()), formatterPrint: "plaintext" },
  text("flags", "Flags", 100, 0),
  text("status", "Status", 82, 0),
  { ...text("key", "Key", 60, 6), widthGrow: 1 },
  number("responses", "Responses", 114, 4, count),
  number("proportion_correct", "Share", 76, 1, share),
  number("item_rest", "Item-rest", 70, 2, fixed(2)),
  number("discrimination", "Discrimination", 146, 3, fixed(2)),
  number("difficulty", "Difficulty", 102, 3, fixed(2)),
  number("exposure", "Exposure", 102, 5, share),
  text("skills", "Skills", 90, 7),
].filter((column) => column.field === "flags" || records.items[column.field]?.some((value) => value != null && value !== ""));
const downloadOnly = Object.keys(records.items).filter((field) => !columns.some((column) => column.field === field));

const items = rowsOf("items");
const table = new Tabulator("#items", {
  data: items,
  columns: [...columns, ...downloadOnly.map((field) => ({ field, title: field, visible: false, responsive: 0, print: false }))].map(
    (column) => ({ print: true, download: true, titleDownload: column.field, accessorDownload: asText, ...column }),
  ),
  height: items.length > 40 ? "72vh" : false,
  layout: "fitColumns",
  responsiveLayout: "hide",
  placeholder: "No item matches.",
  printAsHtml: true,
  printStyled: false,
  printRowRange: "active",
});
table.on("rowClick", (_, row) => show(row.getData()));
table.on("dataFiltered", (_, rows) => (byId("shown").textContent = `${count(rows.length)} of ${count(items.length)} shown`));

function filter() {
  const wanted = byId("search").value.trim().toLowerCase();
  const flag = byId("flag").value;
  table.setFilter(
    (item) =>
      (!flag || item.flags.includes(flag)) &&
      [item.item_id, item.skills, item.status, item.flags].some((value) => value?.toLowerCase().includes(wanted)),
  );
}
byId("search").addEventListener("input", filter);
byId("flag").addEventListener("change", filter);
byId("download").addEventListener("click", () => table.download("csv", "items.csv", { bom: true }));
