// /sh-rules: lists, adds, edits and unpins the pinned rules. Also provides the rules' rows in /sh-notes.

import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type ExtensionCommandContext, getAgentDir, loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { createCurrentRedactor, redactCompletions } from "../extension/redaction.ts";
import { getCurrentTranscript } from "../extension/transcript.ts";
import { filterCompletions, selectChoice } from "../extension/ui/dialogs.ts";
import { type ActionRow, runList } from "../extension/ui/list.ts";
import { buildRecord, type WorkRecord } from "../record/build.ts";
import { type Redact, redactEach } from "../redaction/redactor.ts";
import { applyRuleAddition, planRuleAddition, type RuleAddition } from "../settings/context-file.ts";
import { identifyCheckout } from "../shelf/identity.ts";
import { ENTRY, type PinnedRuleData, type UnpinnedRuleData } from "../transcript/pi/entries.ts";
import type { Rule } from "../transcript/record-format.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";
import { collapseWhitespace, formatCount, stripControlCharacters, takeHead } from "../utils/text.ts";

const KEEP_CHOICE = "Keep them all";
const USAGE = "/sh-rules add TEXT, edit N [TEXT] or unpin N";
/** In characters. A rule is copied into every later dossier without truncation. */
const MAX_RULE_LENGTH = 4000;
/** The number of a context file's last lines that are shown above an added rule. */
const CONTEXT_LINE_COUNT = 3;

const buildCurrentRecord = ({ session }: Host): WorkRecord => buildRecord(getCurrentTranscript(session.ctx));
const getAmendments = ({ later = [] }: Rule): string[] => later.map(({ text }) => text);
/** Returns the rule and its amendments, one on each line. */
const getWholeText = (rule: Rule): string => [rule.text, ...getAmendments(rule)].join("\n");

function formatRuleLabel(rule: Rule, index: number, redact: Redact): string {
	const formatText = (text: string): string => collapseWhitespace(redact(text));
	const amendmentLines = getAmendments(rule).map((text) => `     later you said: ${formatText(text)}`);
	return [`${index + 1}. ${formatText(rule.text)}`, ...amendmentLines].join("\n");
}

/** Stores `change` in the session, and sends `content` to the agent, whose context still has the old rules. */
function storeRuleChange(
	host: Host,
	customType: string,
	change: PinnedRuleData | UnpinnedRuleData,
	content: string,
): void {
	host.assertNoHandoff();
	host.session.pi.appendEntry(customType, change);
	host.session.pi.sendMessage({ customType, content, display: false }, { triggerTurn: false });
}

function unpinRule(host: Host, { text }: Rule): void {
	const content = `The user unpinned this rule, so it is no longer a standing one: ${JSON.stringify(text)}`;
	storeRuleChange(host, ENTRY.unpinned, { version: 1, text, place: buildCurrentRecord(host).places }, content);
	host.session.notifyUser(`Unpinned: ${collapseWhitespace(createCurrentRedactor(host.session).redactText(text))}`);
}

/**
 * Pins the redacted `ruleText`, replacing `oldRule` and its amendments if given. Throws if it is too long or a
 * duplicate.
 */
function pinRule(host: Host, ruleText: string, oldRule?: Rule): void {
	if (ruleText.length > MAX_RULE_LENGTH)
		throw new Error(`The rule has ${ruleText.length} characters, and the limit is ${MAX_RULE_LENGTH}. Shorten it.`);
	const { rules, places } = buildCurrentRecord(host);
	const text = createCurrentRedactor(host.session).addUserText(ruleText).redactText(ruleText);
	const duplicateIndex = rules.findIndex((rule) => rule.text === text && rule !== oldRule && rule.id !== oldRule?.id);
	if (duplicateIndex >= 0) throw new Error(`That is already rule ${duplicateIndex + 1}.`);
	const replacedText = oldRule && getWholeText(oldRule);
	const content = replacedText
		? `The user reworded a standing rule. It no longer reads ${JSON.stringify(replacedText)}. It binds you as:\n${text}`
		: `The user pinned a standing rule. It binds you from now on, and grants nothing:\n${text}`;
	storeRuleChange(host, ENTRY.pinned, { version: 1, text, place: places, replaces: oldRule?.text }, content);
	const amendmentsNotice = oldRule?.later
		? ` It also replaces ${formatCount(oldRule.later.length, "later amendment")}.`
		: "";
	host.session.notifyUser(`${oldRule ? "Reworded" : "Pinned"}: ${collapseWhitespace(text)}${amendmentsNotice}`);
}

/** Replaces `rule` with `newText`. If `newText` is empty, opens an editor with the rule and its amendments. */
async function editRule(host: Host, ctx: ExtensionCommandContext, rule: Rule, newText: string): Promise<void> {
	if (newText) return pinRule(host, newText, rule);
	if (!ctx.hasUI) throw new Error("No editor is available in this mode. Pass the new text: /sh-rules edit N TEXT.");
	host.assertNoHandoff();
	const currentText = createCurrentRedactor(host.session).redactText(getWholeText(rule));
	const text = (await ctx.ui.editor("Edit the rule. The text that you submit replaces it.", currentText))?.trim();
	if (!text || text === currentText) return host.session.notifyUser("The rule is unchanged.");
	pinRule(host, text, rule);
}

/**
 * Returns the nearest context file that Pi loads for this project, or else the path for a new AGENTS.md. Files that
 * also apply to other projects are skipped: Pi's global one, those above the repository, and those in the home
 * directory.
 */
async function findContextFile(cwd: string): Promise<string> {
	const { root } = await identifyCheckout(cwd);
	const agentDirectory = getAgentDir();
	const isProjectDirectory = (directory: string): boolean =>
		root
			? isInsideDirectory(resolveRealPath(root), directory)
			: !isInsideDirectory(directory, resolveRealPath(homedir()));
	const contextFile = loadProjectContextFiles({ cwd, agentDir: agentDirectory }).findLast(({ path }) => {
		const directory = resolveRealPath(dirname(path));
		return (
			directory === resolveRealPath(cwd) ||
			(directory !== resolveRealPath(agentDirectory) && isProjectDirectory(directory))
		);
	});
	return contextFile?.path ?? join(root ?? cwd, "AGENTS.md");
}

/** Formats the file's path, its last lines and the added lines, like a diff. */
function describeAddition({ path, linkTarget, oldText, appendedText }: RuleAddition, redact: Redact): string {
	const location = linkTarget ? `${path} is a link, so this changes ${linkTarget}` : path;
	const oldLines = oldText?.trim() ? redact(oldText).trimEnd().split("\n").slice(-CONTEXT_LINE_COUNT) : [];
	const newLines = appendedText.trim().split(/\r?\n/);
	const diffLines = [...oldLines.map((line) => `  ${takeHead(line, 200)}`), ...newLines.map((line) => `+ ${line}`)];
	return stripControlCharacters([location, "", ...diffLines].join("\n"));
}

/**
 * Appends `rule` to the project's context file after a confirmation, which is repeated if the file changes meanwhile.
 */
async function copyRuleToContextFile({ session }: Host, ctx: ExtensionCommandContext, rule: Rule): Promise<void> {
	const { redactText } = createCurrentRedactor(session);
	let confirmedAddition: RuleAddition | undefined;
	for (;;) {
		const path = await findContextFile(ctx.cwd);
		const fileName = basename(path);
		const addition = planRuleAddition(path, redactText(getWholeText(rule)));
		if (!addition) return session.notifyUser(`${path} already has this rule, so nothing was added.`);
		if (isDeepStrictEqual(addition, confirmedAddition)) {
			applyRuleAddition(addition);
			return session.notifyUser(`Added the rule to ${path}. Pi reads it in new sessions, or now after /reload.`);
		}
		const changeNotice = confirmedAddition ? "The file changed while this dialog was open. " : "";
		const question =
			addition.oldText === undefined ? `Create ${fileName} with this rule?` : `Add this rule to ${fileName}?`;
		if (!(await ctx.ui.confirm(changeNotice + question, describeAddition(addition, redactText))))
			return session.notifyUser(`The rule was not added to ${fileName}.`);
		confirmedAddition = addition;
	}
}

/** Returns a list row for each pinned rule. */
export function createRuleRows(host: Host, ctx: ExtensionCommandContext, redact: Redact): ActionRow[] {
	const { rules } = buildCurrentRecord(host);
	const texts = redactEach(rules.map(getWholeText), redact);
	return rules.map((rule, index) => {
		const text = texts[index] as string;
		const confirmUnpin = async (): Promise<void> => {
			if (await ctx.ui.confirm(`Unpin rule ${index + 1}? Later sessions will not get it.`, text)) unpinRule(host, rule);
		};
		return {
			label: `Rule ${index + 1}: ${text}`,
			detail: "pinned rule",
			getPreview: () =>
				[redact(rule.text), ...getAmendments(rule).map((later) => `Later you said: ${redact(later)}`)].join("\n"),
			actions: [
				{ key: "tui.select.confirm", label: "edit", run: () => editRule(host, ctx, rule, "") },
				{ key: "app.session.delete", label: "unpin", run: confirmUnpin },
				{ key: "app.models.save", label: "add to AGENTS.md", run: () => copyRuleToContextFile(host, ctx, rule) },
			],
		};
	});
}

async function showRules(host: Host, ctx: ExtensionCommandContext, rules: readonly Rule[]): Promise<void> {
	const { redactText } = createCurrentRedactor(host.session);
	if (ctx.mode === "tui")
		return runList(host.session, { title: "Pinned rules", getRows: () => createRuleRows(host, ctx, redactText) });
	const labels = rules.map((rule, index) => formatRuleLabel(rule, index, redactText));
	const choice = ctx.hasUI
		? await selectChoice(ctx.ui, "Pinned rules. Choose one to unpin it:", [KEEP_CHOICE, ...labels])
		: KEEP_CHOICE;
	const rule = rules[labels.indexOf(choice ?? KEEP_CHOICE)];
	if (rule) unpinRule(host, rule);
	else host.session.notifyUser(["Pinned rules:", ...labels, `To change them: ${USAGE}.`].join("\n"));
}

/** Runs `/sh-rules [list|add TEXT|edit N [TEXT]|unpin N]`. A number alone means `unpin N`. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const [, actionWord = "", actionArgs = ""] = /^(add|edit|unpin|list)(?:\s+([\s\S]*))?$/i.exec(args) ?? ["", "", args];
	const action = actionWord.toLowerCase();
	if (action === "add") {
		if (!actionArgs) throw new Error("Expected the rule's text: /sh-rules add TEXT.");
		return pinRule(host, actionArgs);
	}
	const { rules } = buildCurrentRecord(host);
	if (!action && !/^\d*$/.test(actionArgs)) throw new Error(`Expected ${USAGE}.`);
	if (rules.length === 0) {
		return host.session.notifyUser(
			"No rule is pinned. A handoff pins the standing rules that it finds in your messages, and /sh-rules add TEXT pins one now.",
		);
	}
	if (!args || action === "list") return showRules(host, ctx, rules);
	const [, ruleNumber, text = ""] = /^(\d+)(?:\s+([\s\S]*))?$/.exec(actionArgs) ?? [];
	const rule = rules[Number(ruleNumber) - 1];
	if (!rule || (text && action !== "edit"))
		throw new Error(`Expected /sh-rules ${action || "unpin"} N, with N from 1 to ${rules.length}.`);
	return action === "edit" ? editRule(host, ctx, rule, text) : unpinRule(host, rule);
}

export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	const { rules } = buildCurrentRecord(host);
	const createRuleChoices = (action: string): [string, string][] =>
		rules.map(({ text }, index) => [`${action} ${index + 1}`, text]);
	const items = filterCompletions(prefix, [
		["add ", "Pin a rule"],
		...createRuleChoices("edit"),
		...createRuleChoices("unpin"),
	]);
	return redactCompletions(host.session, items);
}
