// Renders one handoff: its summary, changes, document, thread, conflicts, chain, events and action controls.

import { raw } from "hono/html";
import { getAllowedThreadActions } from "../../shelf/actions/thread.ts";
import { isCurrentUser, isTakeableByUser } from "../../shelf/context.ts";
import { describeEvent, formatFileList } from "../../shelf/format.ts";
import {
	findUnconfirmedSend,
	getChangedPaths,
	getHandoffStatus,
	getHolderAddress,
	getInterfaceLabel,
	getLastEvent,
	getSender,
	type Handoff,
} from "../../shelf/handoff.ts";
import { formatPerson, isSameProject } from "../../shelf/identity.ts";
import { stripControlCharacters } from "../../utils/text.ts";
import type { ShelfOverview } from "../state.ts";
import { getDisplayStatus, STATUS_LABELS } from "../status.ts";
import { renderChanges } from "./changes.ts";
import { renderDocument, renderSummary } from "./document.ts";
import { getThreadMessages, html, type Markup, renderTime } from "./page.ts";

const MAX_OVERLAPS = 10;
/** The number of chain entries shown on each side of the handoff. */
const MAX_CHAIN_NEIGHBORS = 10;

/** A handoff's data other than its metadata. The REST API returns these fields under the same names. */
export interface HandoffContents {
	/** Undefined if the document is missing or too large. */
	readonly document: string | undefined;
	readonly patch?: string;
	/** The reason why the handoff's changes cannot be applied to the current checkout. */
	readonly obstacle?: string;
}

interface HandoffDetails extends HandoffContents {
	/** Maps entries of `Handoff.sessions` to their names. */
	readonly sessionNames?: ReadonlyMap<string, string>;
}

/** The action buttons and the reply form, which the exported page omits. */
export interface HandoffControls {
	readonly actions: Markup;
	readonly composer: Markup;
}

/** Renders a `data-part` section. The browser script replaces a part only when its markup changes. */
function renderPart(name: string, title: string, content: Markup): Markup {
	return html`<section class="${name}" data-part="${name}" tabindex="-1"><h3>${title}</h3>${content}</section>`;
}

function renderThread({ shelfContext }: ShelfOverview, handoff: Handoff): Markup {
	const messages = getThreadMessages(handoff).map(({ type, by, at, text }) => {
		const isOwn = isCurrentUser(shelfContext, by.email);
		return html`<li class="${isOwn && "own"}"><p><strong title="${by.email}">${isOwn ? "You" : by.name}</strong> ${type !== "replied" && `${type} ·`} ${renderTime(at)}</p><p dir="auto">${text}</p></li>`;
	});
	return messages.length > 0 ? html`<ol>${messages}</ol>` : html`<p class="muted">No messages yet.</p>`;
}

function renderEvents(overview: ShelfOverview, handoff: Handoff): Markup {
	const getName = (address: string) => overview.getDisplayName(handoff, address);
	const items = handoff.events.map(
		(event) =>
			html`<li title="${describeEvent(event)}"><span><strong>${event.type}</strong>${event.to && ` to ${getName(event.to)}`} by ${getName(event.by.email)}</span> <span class="muted">${renderTime(event.at)}, through ${getInterfaceLabel(event)}</span></li>\n`,
	);
	return html`<ol class="steps">${items}</ol>`;
}

/** Captures the date, the hour and the minute (UTC) with which Pi begins the name of a session file. */
const SESSION_START_PATTERN = /^(\d{4}-\d\d-\d\d)T(\d\d)-(\d\d)-/;

/** Renders the session at `index` of a chain. Without a `name`, as for a teammate's session, it gets its number. */
function renderSession(fileName: string, index: number, name: string | undefined): Markup {
	const [, date, hour, minute] = SESSION_START_PATTERN.exec(fileName) ?? [];
	const startTime = `${date}T${hour}:${minute}:00.000Z`;
	return html`<li title="${fileName}">session <bdi>${name ? `“${name}”` : index + 1}</bdi>${!Number.isNaN(Date.parse(startTime)) && html`<span class="muted">started ${renderTime(startTime)}</span>`}</li>`;
}

function renderChain(overview: ShelfOverview, handoff: Handoff, { sessionNames }: HandoffDetails): Markup {
	const ids = overview.getChainIds(handoff);
	if (ids.length + handoff.sessions.length === 1) return html`<p class="muted">The work begins with this handoff.</p>`;
	const position = ids.indexOf(handoff.id);
	const sessions = handoff.sessions.map((fileName, index) =>
		renderSession(fileName, index, sessionNames?.get(fileName)),
	);
	const links = ids.slice(Math.max(0, position - MAX_CHAIN_NEIGHBORS), position + MAX_CHAIN_NEIGHBORS + 1).map((id) => {
		if (id === handoff.id) return html`${sessions}<li class="here"><strong>this handoff</strong></li>`;
		const other = overview.findHandoff(id);
		return other
			? html`<li>handoff <a href="#${id}">${other.title}</a></li>`
			: html`<li>handoff <code>${id}</code></li>`;
	});
	return html`<ol class="steps">${position > MAX_CHAIN_NEIGHBORS && html`<li class="muted">${position - MAX_CHAIN_NEIGHBORS} earlier</li>`}${links}</ol>`;
}

function renderConflicts(overview: ShelfOverview, handoff: Handoff, obstacle: string | undefined): Markup {
	const overlaps = overview.findOverlaps(handoff).slice(0, MAX_OVERLAPS);
	if (overlaps.length === 0 && !obstacle) {
		const isCurrentProject = isSameProject(handoff.project, overview.shelfContext.project);
		return html`<p class="muted">${isCurrentProject ? "None." : "Conflicts are checked only for handoffs of the current project."}</p>`;
	}
	const items = overlaps.map(
		({ other, paths }) =>
			html`<li><code>${formatFileList(paths)}</code> ${paths.length > 1 ? "are" : "is"} also in <a href="#${other.id}">${other.title}</a> <span class="muted">${overview.describeStatus(other)}</span></li>`,
	);
	return html`<ul class="found">${obstacle && html`<li>Its changes do not apply to your checkout: ${stripControlCharacters(obstacle)}.</li>`}${items}</ul>`;
}

/** Renders the links to the sections of the detail pane. The browser script scrolls to `data-section`. */
function renderSectionLinks(handoff: Handoff): Markup {
	const renderLink = (section: string, label: string, count?: number): Markup =>
		html`<a href="#${handoff.id}" data-section="${section}">${label}${count !== undefined && html` <span class="amount">${count}</span>`}</a>`;
	return html`<div class="sections" role="navigation" aria-label="Sections" data-part="sections">
${renderLink("header", "Summary")}
${renderLink("thread", "Thread", getThreadMessages(handoff).length)}
${renderLink("changes", "Changes", getChangedPaths(handoff).length)}
${renderLink("dossier", "Dossier")}
</div>`;
}

/** Renders the detail pane for `handoff`. It is read-only without `controls`. */
export function renderHandoff(
	overview: ShelfOverview,
	handoff: Handoff,
	details: HandoffDetails,
	controls?: HandoffControls,
): Markup {
	const { id, title, project, author } = handoff;
	const { document, patch, obstacle } = details;
	const status = getDisplayStatus(overview.shelfContext, handoff);
	const dossier =
		document === undefined
			? html`<p class="notice problem">The dossier is missing or too large.</p>`
			: html`<div class="document prose">${raw(renderDocument(document))}</div>`;
	return html`<article id="${id}" data-status="${status}">
<header data-part="header" tabindex="-1">
<h2 dir="auto">${title}</h2>
<p class="standing" data-event-count="${handoff.events.length}"><span class="badge ${status}">${findUnconfirmedSend(handoff) ? "unconfirmed" : STATUS_LABELS[status]}</span> <span class="state">${overview.describeStatus(handoff)}</span> ${renderTime(getLastEvent(handoff).at)}</p>
<p class="facts"><span>${project.name}</span> <span>${formatPerson(author)}</span> <code>${id}</code></p>
${controls?.actions}
</header>
${renderSectionLinks(handoff)}
<div class="columns">
<div class="main">
<section class="summary" data-part="summary" aria-label="Summary">${renderSummary(document ?? "")}</section>
${renderPart("changes", "Changes", renderChanges(handoff, patch))}
${renderPart("dossier", "Dossier", dossier)}
</div>
<div class="side">
<div class="talk">${renderPart("thread", "Thread", renderThread(overview, handoff))}${controls?.composer}</div>
${renderPart("conflicts", "Conflicts", renderConflicts(overview, handoff, obstacle))}
${renderPart("chain", "Chain", renderChain(overview, handoff, details))}
${renderPart("events", "Events", renderEvents(overview, handoff))}
</div>
</div>
</article>`;
}

/**
 * Renders the actions that the current user may perform on `handoff`. A button's label and `data-hint` supply the text
 * of its dialog.
 */
export function renderControls(overview: ShelfOverview, handoff: Handoff): HandoffControls {
	const { shelfContext } = overview;
	const allowedActions = getAllowedThreadActions(shelfContext, handoff);
	const isHeldByUser = handoff.to
		? isCurrentUser(shelfContext, getHolderAddress(handoff))
		: ["waiting", "claimed"].includes(getHandoffStatus(handoff));
	const canSend = isHeldByUser && isSameProject(handoff.project, shelfContext.project);
	const sender = overview.getDisplayName(handoff, getSender(handoff).email);
	const renderButton = (action: string, label: string, hint: string) =>
		html`<button type="button" data-action="${action}" data-hint="${hint}">${label}</button>`;
	const actions = html`<div class="actions">
${canSend && renderButton("send", handoff.to ? "Pass on" : "Send", "Nothing is sent until you have reviewed it.")}
${allowedActions.includes("decline") && renderButton("decline", "Decline", `It goes back to ${sender}, with your note.`)}
${allowedActions.includes("done") && renderButton("done", "Close as done", "A closed handoff cannot be taken or reopened.")}
${isTakeableByUser(shelfContext, handoff) && html`<span class="takeover"><span class="muted">Take it in Pi:</span> <code class="command">/takeover ${handoff.id}</code> <button type="button" data-copy aria-label="Copy the /takeover command">Copy</button></span>`}
</div>`;
	const canReply = allowedActions.includes("reply");
	const visibilityHint = handoff.to
		? "Visible to everyone with access to the team remote."
		: "Replies are sent along with the handoff.";
	// The text field is outside every `data-part`, so no update replaces it. CSS hides the form of a closed thread unless
	// it has a draft or the focus.
	const composer = html`<form class="composer">
<textarea id="reply" name="text" aria-label="Reply" placeholder="Write a reply" rows="2" dir="auto" required></textarea>
<p class="error" role="alert"></p>
<p data-part="composer" tabindex="-1"><span class="muted">${canReply ? visibilityHint : "This thread accepts no more replies."}</span> <button class="primary" ${!canReply && "disabled"}>Reply</button></p>
</form>`;
	return { actions, composer };
}

/** The dialog for send, decline and done, and the container of the toasts. The browser script fills in both. */
export const ACTION_DIALOG = html`<dialog id="action" aria-labelledby="question"><form>
<h2 id="question" dir="auto"></h2>
<p id="state" role="status" tabindex="-1"></p>
<p class="muted" id="hint"></p>
<fieldset id="fields">
<label id="recipient">To <input name="to" placeholder="@name or e-mail address" autocomplete="off" required></label>
<label>Note <span class="muted">optional</span> <textarea name="note" rows="3" dir="auto"></textarea></label>
</fieldset>
<div id="review" tabindex="-1"></div>
<p class="error" role="alert"></p>
<fieldset class="buttons"><button type="button" id="expand">Expand all</button> <button type="button" id="cancel"></button> <button class="primary" id="confirm"></button></fieldset>
</form></dialog>
<div id="toast" role="status"></div>`;
