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

// For the mouse and the keyboard alike.
function activated(made, action) {
	made.tabIndex = 0;
	made.onclick = action;
	made.onkeydown = (event) => {
		if (event.key !== "Enter" && event.key !== " ") return;
		event.preventDefault();
		action();
	};
	return made;
}

const costColumn = (title, field) => ({
	title,
	value: (row) => row[field][0],
	text: (row, whole) => `${weightText(row[field][0])} · ${percentText(row[field][0], whole)}`,
});
const changeColumn = (title, field) => ({
	title,
	value: (row) => Math.abs(row[field][0] - row[field][1]),
	text: (row) => changeText(row[field]),
});

class Table {
	limit = PAGE_OF_ROWS;
	chosen = null;

	constructor(table, subject, choose) {
		Object.assign(this, { table, choose });
		this.columns = compares
			? [changeColumn("Change in self", "self"), changeColumn("Change in total", "total")]
			: [costColumn("Self", "self"), costColumn("Total", "total")];
		this.columns.push({ title: subject, value: (row) => row.label, isName: true });
		for (const column of this.columns)
			column.cell = activated(element("th", {}, column.title), () => this.sortBy(column));
		table.tHead.append(element("tr", {}, ...this.columns.map(({ cell }) => cell)));
		this.sorted = this.columns[0];
		this.descends = true;
	}

	sortBy(column) {
		this.descends = column === this.sorted ? !this.descends : !column.isName;
		this.sorted = column;
		this.show(this.rows, this.whole);
	}

	show(rows, whole) {
		Object.assign(this, { rows, whole });
		const { value } = this.sorted, sign = this.descends ? -1 : 1;
		rows.sort((a, b) => sign * ((value(a) > value(b)) - (value(a) < value(b))) || b.total[0] - a.total[0]);
		for (const { cell } of this.columns) cell.removeAttribute("aria-sort");
		this.sorted.cell.setAttribute("aria-sort", this.descends ? "descending" : "ascending");
		this.table.tBodies[0].replaceChildren(...rows.slice(0, this.limit).map((row) => this.lineFor(row)));
	}

	lineFor(row) {
		const line = element("tr", {}, ...this.columns.map((column) => this.cellFor(row, column)));
		line.setAttribute("aria-selected", row === this.chosen);
		return this.choose ? activated(line, () => this.choose(row)) : line;
	}

	cellFor(row, column) {
		if (column.isName)
			return element("td", { title: row.label }, row.kind >= 0 ? swatch(KINDS[row.kind]) : "", row.label);
		const cell = element("td", {}, column.text(row, this.whole));
		cell.style.setProperty("--share", percentText(column.value(row), this.whole));
		return cell;
	}

	mark(chosen) {
		this.chosen = chosen;
		[...this.table.tBodies[0].rows].forEach((line, i) =>
			line.setAttribute("aria-selected", this.rows[i] === chosen));
	}
}
