// Sortable tables of rows that have a label, self and total. Names reach the page only as text.
const PAGE_OF_ROWS = 200;

function element(tag, properties, ...children) {
	const made = Object.assign(document.createElement(tag), properties);
	made.append(...children);
	return made;
}

function swatch(colour) {
	const made = element("span", { className: "swatch", title: colour });
	made.style.background = `var(--${colour})`;
	return made;
}

const costText = (weight, whole) => `${weightText(weight)} · ${percentText(weight, whole)}`;

function shareCell(text, weight, whole) {
	const cell = element("td", {}, text);
	cell.style.setProperty("--share", percentText(weight, whole));
	return cell;
}

const costColumn = (title, field) =>
	({ title, value: (row) => row[field][0], text: (row, whole) => costText(row[field][0], whole) });
const changeColumn = (title, field) =>
	({ title, value: (row) => Math.abs(row[field][0] - row[field][1]), text: (row) => changeText(row[field]) });
const sideColumn = (title, field, side) =>
	({ title, value: (row) => row[field][side], text: (row) => amountText(row[field][side]) });

// `field` is the one that leads: "self" or "total". With "total", there is no other.
function columnsFor(field, compares) {
	const others = field === "self" ? ["total"] : [];
	if (!compares) return [field, ...others].map((name) => costColumn(name === "self" ? "Self" : "Total", name));
	return [changeColumn(`Change in ${field}`, field), sideColumn("Base", field, 1), sideColumn("New", field, 0),
		...others.map((name) => changeColumn(`Change in ${name}`, name))];
}

// It is one stop for Tab. Arrows move among its rows, left and right choose the order, and Enter acts.
class Table {
	limit = PAGE_OF_ROWS;
	chosen = null;

	constructor(table, subject, field, choose) {
		Object.assign(this, { table, subject, field, choose });
		table.onclick = ({ target }) => {
			const line = target.closest("tbody tr");
			if (line) choose?.(this.rows[line.sectionRowIndex]);
		};
		table.onkeydown = (event) => {
			const line = event.target.closest("tbody tr");
			if (!line || !this.takeKey(event.key, line)) return;
			event.preventDefault();
			event.stopPropagation();
		};
	}

	takeKey(key, line) {
		const lines = line.parentNode.rows, at = line.sectionRowIndex;
		const to = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: Infinity }[key];
		const sideways = { ArrowLeft: -1, ArrowRight: 1 }[key];
		if (to !== undefined) {
			this.focus(lines[Math.min(Math.max(to, 0), lines.length - 1)]);
		} else if (sideways) {
			this.sortBy(this.columns[this.columns.indexOf(this.sorted) + sideways] ?? this.sorted);
			this.focus(this.table.tBodies[0].rows[0]);
		} else if (key === "Enter" || key === " ") {
			this.choose?.(this.rows[at]);
		} else {
			return false;
		}
		return true;
	}

	focus(line) {
		for (const other of line.parentNode.rows) other.tabIndex = other === line ? 0 : -1;
		line.focus();
	}

	makeHeading(compares) {
		this.compares = compares;
		this.columns = [...columnsFor(this.field, compares), { title: this.subject, value: (row) => row.label, isName: true }];
		for (const column of this.columns)
			column.cell = element("th", { onclick: () => this.sortBy(column) }, column.title);
		this.table.tHead.replaceChildren(element("tr", {}, ...this.columns.map(({ cell }) => cell)));
		this.sorted = this.columns[0];
		this.descends = true;
	}

	sortBy(column) {
		this.descends = column === this.sorted ? !this.descends : !column.isName;
		this.sorted = column;
		this.show(this.rows, this.whole, this.compares);
	}

	show(rows, whole, compares) {
		if (compares !== this.compares) this.makeHeading(compares);
		Object.assign(this, { rows, whole });
		const { value } = this.sorted, sign = this.descends ? -1 : 1, hadFocus = this.table.contains(document.activeElement);
		rows.sort((a, b) => sign * ((value(a) > value(b)) - (value(a) < value(b))) || b.total[0] - a.total[0]);
		for (const { cell } of this.columns) cell.removeAttribute("aria-sort");
		this.sorted.cell.setAttribute("aria-sort", this.descends ? "descending" : "ascending");
		this.table.tBodies[0].replaceChildren(...rows.slice(0, this.limit).map((row, i) => this.lineFor(row, i)));
		if (hadFocus) this.table.tBodies[0].rows[0]?.focus({ preventScroll: true });
	}

	lineFor(row, index) {
		const line = element("tr", { tabIndex: index ? -1 : 0 }, ...this.columns.map((column) => column.isName
			? element("td", { title: row.label }, row.kind >= 0 ? swatch(KINDS[row.kind]) : "", row.label)
			: shareCell(column.text(row, this.whole), column.value(row), this.whole)));
		line.setAttribute("aria-selected", row === this.chosen);
		return line;
	}

	mark(chosen) {
		this.chosen = chosen;
		[...this.table.tBodies[0].rows].forEach((line, i) => line.setAttribute("aria-selected", this.rows[i] === chosen));
	}
}

// The source around the lines that have samples, with their totals. It is empty without --source.
function sourceLines(rows, whole) {
	const file = rows[0]?.file, source = data.sources && Object.hasOwn(data.sources, file) ? data.sources[file] : {};
	const byLine = new Map(rows.filter((row) => row.file === file).map((row) => [row.line, row.total[0]]));
	const near = (number) => [...byLine.keys()].some((line) => Math.abs(line - number) <= 4);
	return Object.entries(source).filter(([number]) => near(+number)).map(([number, text]) => {
		const weight = byLine.get(+number) ?? 0;
		return element("tr", {}, shareCell(weight ? costText(weight, whole) : "", weight, whole),
			element("td", {}, number), element("td", { title: text }, text));
	});
}
