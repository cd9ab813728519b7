// The page layout, its inline styles and script, and view helpers that the list and the detail pane share.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { raw, html as template } from "hono/html";
import type { HtmlEscapedString } from "hono/utils/html";
import { findLastSentEvent, getThreadEvents, type Handoff, type ShelfEvent } from "../../shelf/handoff.ts";
import { formatUtcTime } from "../../utils/text.ts";
import { STATUS_LABELS } from "../status.ts";

// jiti is CommonJS. `require` is faster than `import`, for which Node.js would first scan it for its exports.
const { createJiti } = createRequire(import.meta.url)("jiti") as typeof import("jiti");

/** The CSS and JavaScript that are inlined in the page. */
export interface PageAssets {
	readonly style: string;
	readonly script: string;
	/** Allows `style` and `script` by their hashes, and no other resource. */
	readonly contentSecurityPolicy: string;
}

const resolveAssetPath = (file: string): string => fileURLToPath(new URL(`../${file}`, import.meta.url));
const createCspHash = (source: string): string => `'sha256-${createHash("sha256").update(source).digest("base64")}'`;

/**
 * Transpiles modules in `client/` with jiti and concatenates them, since the package has no build step. A module may
 * import only those that precede it in `moduleNames`.
 */
function bundleClientModules(moduleNames: readonly string[]): string {
	const jiti = createJiti(import.meta.url, { interopDefault: false });
	const wrappedModules = moduleNames.map((name) => {
		const filename = resolveAssetPath(`client/${name}.ts`);
		const code = jiti.transform({ filename, source: readFileSync(filename, "utf8"), ts: true });
		return `((exports) => {\n${code}\n})(modules["./${name}.ts"] = {});`;
	});
	return `{\nconst modules = {}, require = (name) => modules[name];\n${wrappedModules.join("\n")}\n}`;
}

/** Loads the stylesheets and bundles the shared client modules with those in `moduleNames`. */
export function loadAssets(...moduleNames: string[]): PageAssets {
	const stylesheets = ["base", "dialogs", "list", "handoff", "contents"].map((name) =>
		readFileSync(resolveAssetPath(`styles/${name}.css`), "utf8"),
	);
	// Browsers normalize line endings to LF before hashing, and a checkout may have CRLF.
	const [style = "", script = ""] = [
		stylesheets.join("\n"),
		bundleClientModules(["dom", "view-state", "navigation", ...moduleNames]),
	].map((source) => source.replaceAll("\r\n", "\n"));
	const contentSecurityPolicy = `default-src 'none'; style-src ${createCspHash(style)}; script-src ${createCspHash(script)}; base-uri 'none'; form-action 'none'`;
	return { style, script, contentSecurityPolicy };
}

/** HTML that is already escaped. */
export type Markup = HtmlEscapedString;

/** Template tag that escapes every value except `Markup`, and omits undefined and false. */
export const html = template as (strings: TemplateStringsArray, ...values: unknown[]) => Markup;

/** Renders an ISO timestamp in UTC. The browser script replaces the text with a relative time. */
export function renderTime(timestamp: string): Markup {
	return html`<time datetime="${timestamp}">${formatUtcTime(timestamp)}</time>`;
}

/** Returns the thread's events. The last "sent" event gets `handoff.note` as its text if it has none. */
export function getThreadMessages(handoff: Handoff): ShelfEvent[] {
	const sendEvent = findLastSentEvent(handoff);
	const events = handoff.events.map((event) => (event === sendEvent ? { text: handoff.note, ...event } : event));
	return getThreadEvents({ ...handoff, events });
}

interface PageOptions {
	readonly assets: PageAssets;
	readonly subtitle: Markup;
	readonly list: Markup;
	/** Pre-rendered detail panes, for the exported page. */
	readonly handoffs?: readonly Markup[];
	/** Entries for the keyboard help, in addition to `NAVIGATION_SHORTCUTS`. */
	readonly shortcuts?: readonly (readonly [key: string, description: string])[];
	readonly dialogs?: Markup;
}

const NAVIGATION_SHORTCUTS = [
	["j k", "Next and previous handoff"],
	["Enter", "Open the handoff"],
	["Esc", "Back to the list"],
	["/", "Filter"],
] as const;

/** Renders the HTML document of the served or the exported page. It loads no external resource. */
export function renderPage({ assets, subtitle, list, handoffs, shortcuts = [], dialogs }: PageOptions): string {
	return `${html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${assets.contentSecurityPolicy}">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Handoffs</title>
<style>${raw(assets.style)}</style>
</head>
<body>
<p id="connection" role="alert"></p>
<nav aria-label="Handoffs">
<header><h1>Handoffs</h1><button type="button" popovertarget="keys">Shortcuts</button><p>${subtitle}</p></header>
<search>
<input id="filter" type="search" aria-label="Filter" placeholder="Filter" autocomplete="off">
<select id="status" aria-label="Status" autocomplete="off"><option value="">any status</option>${Object.entries(STATUS_LABELS).map(([status, label]) => html`<option value="${status}">${label}</option>`)}</select>
</search>
${list}
</nav>
<main tabindex="-1">
<button type="button" id="back">← All handoffs</button>
<div id="detail">${handoffs}</div>
<p class="empty" id="unchosen"><strong>No handoff selected</strong> Select one to see its task, thread and changes.</p>
</main>
<div id="keys" popover><h2>Keyboard shortcuts</h2><dl>${[
		...NAVIGATION_SHORTCUTS,
		...shortcuts,
		["?", "Show these shortcuts"],
	].map(
		([key, description]) =>
			html`<dt>${key.split(" ").map((keyName) => html`<kbd>${keyName}</kbd> `)}</dt><dd>${description}</dd>`,
	)}</dl></div>
${dialogs}
<script>${raw(assets.script)}</script>
</body>
</html>
`}`;
}
