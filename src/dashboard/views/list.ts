// Renders the list pane: the counters and the handoffs by group.

import { isCurrentUser } from "../../shelf/context.ts";
import { getLastEvent, type Handoff } from "../../shelf/handoff.ts";
import { isSameProject } from "../../shelf/identity.ts";
import type { AgentProgram } from "../../transcript/types.ts";
import { formatCount, formatPreview, stripControlCharacters } from "../../utils/text.ts";
import type { ShelfOverview } from "../state.ts";
import { findUnansweredReply, getHandoffGroup, HANDOFF_GROUPS, type HandoffGroup } from "../status.ts";
import { getThreadMessages, html, type Markup, renderTime } from "./page.ts";

const GROUP_TITLES: Readonly<Record<HandoffGroup, string>> = {
	mine: "Waiting for me",
	awaited: "Waiting for others",
	taken: "Taken by me",
	others: "Other open handoffs",
	done: "Closed",
};
/** The groups that have a counter above the list. */
const SUMMARY_GROUPS: readonly HandoffGroup[] = ["mine", "awaited", "done"];
const MAX_PROBLEMS = 3;

const formatNumber = (value: number): string => value.toLocaleString("en");

function renderRow(overview: ShelfOverview, handoff: Handoff): Markup {
	const { shelfContext } = overview;
	const unansweredReply = findUnansweredReply(shelfContext, handoff);
	const { by, text } = unansweredReply ?? getLastEvent(handoff);
	const messageCount = getThreadMessages(handoff).length;
	const lastMessage = text ? `${isCurrentUser(shelfContext, by.email) ? "You" : by.name}: ${text}` : handoff.note;
	const details = [
		overview.describeStatus(handoff),
		!isSameProject(handoff.project, shelfContext.project) && handoff.project.name,
		messageCount > 0 && formatCount(messageCount, "message"),
	];
	const hasConflict = overview.findOverlaps(handoff).length > 0;
	return html`<li><a class="row" href="#${handoff.id}" data-id="${handoff.id}">
<span class="title" dir="auto">${handoff.title}</span>${renderTime(getLastEvent(handoff).at)}
<span class="remarks">${details.filter(Boolean).join(" · ")}${hasConflict && html` · <span class="warning">conflict</span>`}</span>
${lastMessage && html`<span class="said${unansweredReply ? " unanswered" : ""}" dir="auto">${formatPreview(lastMessage, 120)}</span>`}
</a></li>`;
}

function renderNotices({ problems }: ShelfOverview, notice?: string): Markup {
	const hiddenCount = problems.length - MAX_PROBLEMS;
	return html`${problems.slice(0, MAX_PROBLEMS).map((problem) => html`<p class="notice problem">${stripControlCharacters(problem)}</p>`)}
${hiddenCount > 0 && html`<p class="notice problem">And ${formatCount(hiddenCount, "more problem")}: <code>pi-handoff list</code> names them all.</p>`}
${notice && html`<p class="notice">${notice}</p>`}`;
}

/** What the project has, so that an empty shelf gives only advice that works. */
interface ProjectSetup {
	readonly hasTeamRemote: boolean;
	/** The agent that has the project's newest session, if any has one. */
	readonly sessionProgram: AgentProgram | undefined;
}

function renderEmptyShelf(setup: ProjectSetup | undefined): Markup {
	const teamAdvice = setup?.hasTeamRemote
		? html`Handoffs that teammates send you also appear here.`
		: html`To exchange handoffs with teammates, run <code>/sh-config project.teamRemote URL</code> in Pi, with the URL of a private git repository.`;
	return html`<strong>No handoffs yet</strong>
<span>To save one, run <code>/sh --save</code> in a Pi session.</span>
${setup?.sessionProgram && html`<span>To save this project's newest session from a terminal, run <code>pi-handoff save --from ${setup.sessionProgram}</code>.</span>`}
${setup && html`<span>${teamAdvice}</span>`}`;
}

interface ListOptions {
	/** Used only if the shelf is empty. */
	readonly setup?: ProjectSetup;
	/** Returns the maximum number of rows for `group`. Default: no limit. */
	readonly getRowLimit?: (group: HandoffGroup) => number;
	/** A message shown above the first group. */
	readonly notice?: string;
}

/**
 * Renders a row for each of `matchingHandoffs`. The counters count the same handoffs, and `#waiting-count`
 * ignores the filter.
 */
export function renderHandoffList(
	overview: ShelfOverview,
	matchingHandoffs: readonly Handoff[],
	options: ListOptions,
): Markup {
	const getGroup = (handoff: Handoff) => getHandoffGroup(overview.shelfContext, handoff);
	const waitingCount = overview.handoffs.filter((handoff) => getGroup(handoff) === "mine").length;
	const matchingByGroup = Map.groupBy(matchingHandoffs, getGroup);
	const groups = HANDOFF_GROUPS.filter((group) => matchingByGroup.has(group));
	const renderCount = (group: HandoffGroup) =>
		html`<button type="button" class="count ${group}" data-jump="${group}"><strong>${formatNumber(matchingByGroup.get(group)?.length ?? 0)}</strong> ${GROUP_TITLES[group]}</button>`;
	const renderGroup = (group: HandoffGroup) => {
		const handoffs = matchingByGroup.get(group) ?? [];
		const visibleHandoffs = handoffs.slice(0, options.getRowLimit?.(group));
		const hiddenCount = handoffs.length - visibleHandoffs.length;
		return html`<section class="group ${group}" id="group-${group}">
<h2>${GROUP_TITLES[group]} <span class="amount">${formatNumber(handoffs.length)}</span></h2>
<ul>${visibleHandoffs.map((handoff) => renderRow(overview, handoff))}</ul>
${hiddenCount > 0 && html`<button type="button" class="more" data-more="${group}">Show more (${formatNumber(hiddenCount)} older)</button>`}
</section>`;
	};
	const emptyMessage =
		overview.handoffs.length === 0
			? renderEmptyShelf(options.setup)
			: html`<strong>Nothing matches</strong> Try fewer words, or another status.`;
	return html`<div class="counts" data-part="counts">${SUMMARY_GROUPS.map(renderCount)}<data hidden id="waiting-count" value="${formatNumber(waitingCount)}"></data></div>
<div class="groups" data-part="groups" tabindex="-1">${renderNotices(overview, options.notice)}
${groups.map(renderGroup)}
<p class="empty" id="nothing" ${groups.length > 0 && "hidden"}>${emptyMessage}</p>
</div>`;
}
