// Converts a terminal screen with ANSI colors to an SVG that needs no style sheet, script or font file.
import Anser from "anser";

const CELL = { width: 8.4, height: 18 };
const MARGIN = 14;
const CAPTION_HEIGHT = 34;
const FONTS = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const PALETTE = { background: "#16161e", foreground: "#d4d4d4", captionBackground: "#2a2a36" };

const escapeXml = (text) => text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
const getColumnX = (column) => (MARGIN + column * CELL.width).toFixed(1);

/**
 * Yields each run of equally styled text with its `row` and `column`. Assumes that every character is one cell wide.
 */
function* parseStyledRuns(screen) {
	let [row, column] = [0, 0];
	for (const { content, ...style } of Anser.ansiToJson(screen.replace(/\p{Cc}\].*?\p{Cc}\\?/gu, ""))) {
		for (const [lineIndex, text] of content.split("\n").entries()) {
			if (lineIndex > 0) [row, column] = [row + 1, 0];
			if (text) yield { row, column, text, ...style };
			column += text.length;
		}
	}
}

function renderRun({ row, column, text, fg, bg, decorations }, foreground) {
	const y = CAPTION_HEIGHT + MARGIN + row * CELL.height;
	const size = `width="${(text.length * CELL.width).toFixed(1)}" height="${CELL.height}"`;
	const background = bg
		? `<rect x="${getColumnX(column)}" y="${y}" ${size} fill="rgb(${bg})" shape-rendering="crispEdges"/>`
		: "";
	// `textLength` fits each phrase to its cells, so that columns align in any font.
	const phrases = [...text.matchAll(/\S+(?: \S+)*/g)].map(({ 0: phrase, index }) => {
		const position = `x="${getColumnX(column + index)}" y="${y + 13}" textLength="${(phrase.length * CELL.width).toFixed(1)}"`;
		const weight = decorations.includes("bold") ? ' font-weight="bold"' : "";
		return `<text ${position} fill="${fg ? `rgb(${fg})` : foreground}"${weight}>${escapeXml(phrase)}</text>`;
	});
	return background + phrases.join("");
}

/** Renders `screen`, which is `columns` cells wide, below a caption bar. */
export function renderSvg(screen, { columns, caption }) {
	const { background, foreground, captionBackground } = PALETTE;
	const width = Math.ceil(2 * MARGIN + columns * CELL.width);
	const height = CAPTION_HEIGHT + 2 * MARGIN + screen.replace(/\n$/, "").split("\n").length * CELL.height;
	return [
		`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="${FONTS}" font-size="14">`,
		`<title>${escapeXml(caption)}</title>`,
		`<rect width="${width}" height="${height}" fill="${background}"/>`,
		`<rect width="${width}" height="${CAPTION_HEIGHT}" fill="${captionBackground}"/>`,
		`<text x="${width / 2}" y="22" text-anchor="middle" font-size="12" fill="${foreground}">${escapeXml(caption)}</text>`,
		...[...parseStyledRuns(screen)].map((run) => renderRun(run, foreground)).filter(Boolean),
		"</svg>\n",
	].join("\n");
}
