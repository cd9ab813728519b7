// The commands, options and help text of `pi-handoff`.
// Each action imports its implementation when it runs, so that a command loads only the modules that it needs.

import { Argument, Command, InvalidArgumentError, Option, type OutputConfiguration } from "commander";
import type { ShelfContext } from "../shelf/context.ts";
import type { AgentProgram } from "../transcript/types.ts";
import { importModule } from "../utils/lazy-import.ts";
import { getDataDirectory, readPackageVersion } from "../utils/paths.ts";
import { runInterruptibly, writeStderr, writeStdout } from "./terminal.ts";

const MAX_PORT = 65_535;
const DEFAULT_SESSIONS_PER_AGENT = 20;
const DEFAULT_EXPORT_LIMIT = 1000;

const JSON_OPTION = ["--json", "Print JSON"] as const;
const YES_OPTION = ["-y, --yes", "Confirm without prompting"] as const;
const NOTE_OPTION = ["--note <TEXT>", "A note of at most 2,000 characters"] as const;

const HELP_FOOTER = `
A document is Markdown with five headings: Start & intent, Journey,
Current state, What's left, Open questions.

An AGENT is the command of a supported agent, such as pi, claude or codex.

--json prints data as JSON, and --yes confirms without prompting.
pi-handoff help COMMAND lists a command's options.`;

const importListCommands = () => importModule(() => import("./list-commands.ts"));
const importShelfCommands = () => importModule(() => import("./shelf-commands.ts"));
const importHistoryCommands = () => importModule(() => import("./history-commands.ts"));
const importServerCommands = () => importModule(() => import("./server-commands.ts"));
const importCompletion = () => importModule(() => import("./completion.ts"));
const importClaudeHook = () => importModule(() => import("./claude-hook.ts"));

/** Creates the shelf context for the working directory. */
async function openShelfContext(signal?: AbortSignal): Promise<ShelfContext> {
	const { createShelfContext } = await importModule(() => import("../shelf/context.ts"));
	return createShelfContext(getDataDirectory(), process.cwd(), "cli", { signal, onWarning: writeStderr });
}

/** Runs `save FILE`. `git status` runs while the remaining modules load. */
async function saveDocumentFile(file: string, options: object): Promise<void> {
	const { readDocumentInput } = await importModule(() => import("./document-input.ts"));
	const { startCheckoutListing } = await importModule(() => import("../git/status.ts"));
	const document = await readDocumentInput(file);
	const listingPromise = startCheckoutListing(process.cwd());
	const [shelfContext, { saveDocument }] = await Promise.all([openShelfContext(), importShelfCommands()]);
	await saveDocument(shelfContext, document, { ...options, listingPromise });
}

function parsePort(value: string): number {
	if (/^\d+$/.test(value) && Number(value) <= MAX_PORT) return Number(value);
	throw new InvalidArgumentError(`Expected an integer from 0 to ${MAX_PORT}.`);
}

function parsePositiveInteger(value: string): number {
	if (/^[1-9]\d*$/.test(value)) return Number(value);
	throw new InvalidArgumentError("Expected a positive integer.");
}

/** Validates `flag`. Commander's option parsers are synchronous, so they cannot import the agent registry. */
async function resolveAgentProgram(flag: string, name: string, command: Command): Promise<AgentProgram> {
	const { AGENT_PROGRAMS, findAgentProgram } = await importModule(() => import("../transcript/registry.ts"));
	const names = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(AGENT_PROGRAMS);
	return findAgentProgram(name) ?? command.error(`${flag} expects ${names}, got "${name}".`);
}

function addShelfCommands(program: Command): void {
	program.commandsGroup("Shelf:");
	program
		.command("list")
		.description("List the handoffs that wait for you in this project")
		.option("--all", "Include every status, project and recipient")
		.option(...JSON_OPTION)
		.action(async (options) => (await importListCommands()).printHandoffList(await openShelfContext(), options));
	program
		.command("show <ID>")
		.description("Print a handoff and its events without claiming it")
		.option("--patch", "Print the sender's uncommitted changes instead")
		.option(...JSON_OPTION)
		.action(async (id, options) => (await importShelfCommands()).printHandoff(await openShelfContext(), id, options));
	program
		.command("save [FILE]")
		.description("Save FILE (- for standard input) or a session (--from), and print the id")
		.option("--from <AGENT|FILE>", "Save that agent's newest session, or that session file")
		.option("--title <TEXT>", "The title in lists (default: from the document)")
		.option("--parent <ID>", "The handoff that this one continues")
		.option(...JSON_OPTION)
		.action(async (file, options, command) => {
			if (!file === !options.from) command.error("save expects either FILE or --from.");
			if (file) await saveDocumentFile(file, options);
			else await (await importShelfCommands()).saveAgentSession(await openShelfContext(), options.from, options);
		});
	program
		.command("take [ID]")
		.description("Claim a handoff (default: the only waiting one), and print its document or start an agent on it")
		.addOption(new Option("--in <AGENT>", "Start that agent instead of printing").conflicts("json"))
		.option(...YES_OPTION)
		.option("--no-patch", "Do not apply the sender's commits and uncommitted changes")
		.option(...JSON_OPTION)
		.action(async (id, { in: agentName, ...options }, command) => {
			const agent = agentName === undefined ? undefined : await resolveAgentProgram("--in", agentName, command);
			await runInterruptibly(async (signal) =>
				(await importShelfCommands()).claimHandoff(await openShelfContext(signal), id, { ...options, agent }),
			);
		});
	program
		.command("release <ID>")
		.description("Remove the claim on a handoff")
		.option(...JSON_OPTION)
		.action(async (id, options) => (await importShelfCommands()).releaseClaim(await openShelfContext(), id, options));
	program
		.command("rm <ID>")
		.description("Delete a handoff from this machine")
		.option(...JSON_OPTION)
		.action(async (id, options) => (await importShelfCommands()).removeHandoff(await openShelfContext(), id, options));
}

function addHistoryCommands(program: Command): void {
	program.commandsGroup("Sessions:");
	program
		.command("continue")
		.description("Start an agent on this project's newest session")
		.requiredOption("--in <AGENT>", "The agent to start")
		.option("--from <AGENT>", "Consider only that agent's sessions")
		.action(async (options, command) => {
			const targetAgent = await resolveAgentProgram("--in", options.in, command);
			const sourceAgent =
				options.from === undefined ? undefined : await resolveAgentProgram("--from", options.from, command);
			const { continueNewestSession } = await importModule(() => import("./continue-command.ts"));
			await runInterruptibly(async (signal) =>
				continueNewestSession(await openShelfContext(signal), targetAgent, sourceAgent),
			);
		});
	program
		.command("sessions")
		.description("List this project's sessions in Pi, Claude Code and Codex")
		.option("--all", `List all sessions, not only the newest ${DEFAULT_SESSIONS_PER_AGENT} of each agent`)
		.option(...JSON_OPTION)
		.action(async ({ all, json }) =>
			(await importHistoryCommands()).printSessionList(
				getDataDirectory(),
				all ? Infinity : DEFAULT_SESSIONS_PER_AGENT,
				{ json },
			),
		);
	program
		.command("search <ID> <QUERY>")
		.description("Search the history of one of your own handoffs")
		.option(...JSON_OPTION)
		.action(async (id, query, options) =>
			(await importHistoryCommands()).searchHistory(await openShelfContext(), id, query, options),
		);
	program
		.command("read <ID> <ENTRY>")
		.description("Print one entry of that history")
		.option("--page <N>", "The page (default: the first, or that of the search match)", parsePositiveInteger)
		.option("--pictures <DIRECTORY>", "Write the entry's images to this directory")
		.option(...JSON_OPTION)
		.action(async (id, entryId, options) =>
			(await importHistoryCommands()).printHistoryEntry(await openShelfContext(), id, entryId, options),
		);
}

function addTeamCommands(program: Command): void {
	program.commandsGroup("Team:");
	program
		.command("send <ID> <WHO>")
		.description("Send or pass on a handoff to an e-mail address or an @name")
		.option(...NOTE_OPTION)
		.option(...YES_OPTION)
		.option(...JSON_OPTION)
		.action((id, recipient, options) =>
			runInterruptibly(async (signal) =>
				(await importShelfCommands()).sendHandoff(await openShelfContext(signal), id, recipient, options),
			),
		);
	program
		.command("reply <ID> <TEXT>")
		.description("Reply in a handoff's thread")
		.option(...YES_OPTION)
		.option(...JSON_OPTION)
		.action(async (id, text, options) =>
			(await importShelfCommands()).runThreadAction(await openShelfContext(), "reply", id, text, options),
		);
	for (const [action, description] of [
		["decline", "Return a teammate's handoff to its sender"],
		["done", "Close a handoff"],
	] as const) {
		program
			.command(`${action} <ID>`)
			.description(description)
			.option(...NOTE_OPTION)
			.option(...YES_OPTION)
			.option(...JSON_OPTION)
			.action(async (id, options) =>
				(await importShelfCommands()).runThreadAction(await openShelfContext(), action, id, options.note, options),
			);
	}
	program
		.command("news")
		.description("Print what teammates have done since you last checked")
		.option(...JSON_OPTION)
		.action(async (options) => (await importListCommands()).printNews(await openShelfContext(), options));
}

function addIntegrationCommands(program: Command): void {
	program.commandsGroup("Integrations:");
	program
		.command("view")
		.description("Export the shelf as one HTML file and print its path")
		.option("-o, --out <FILE>", "The output file, or - for standard output")
		.option("--limit <N>", "The number of handoffs to export, newest first", parsePositiveInteger, DEFAULT_EXPORT_LIMIT)
		.option(...JSON_OPTION)
		.action(async (options) => (await importServerCommands()).exportShelf(await openShelfContext(), options));
	program
		.command("serve")
		.description("Run the dashboard on this machine and print its URL")
		.option("--port <N>", "The port on 127.0.0.1 (default: the project's own port, or a free one)", parsePort)
		.option(...JSON_OPTION)
		.action(async (options) => (await importServerCommands()).serveDashboard(getDataDirectory(), options));
	program
		.command("webhook")
		.description("Print the secret that signs requests to webhookUrl")
		.option(...JSON_OPTION)
		.action(async (options) => (await importServerCommands()).printWebhookSecret(getDataDirectory(), options));
	program
		.command("mcp")
		.description("Run the MCP server over stdio")
		.action(async () => (await importServerCommands()).serveMcp(getDataDirectory()));
	program
		.command("hook")
		.description("Handle a hook event of the Claude Code plugin")
		.action(async () => (await importClaudeHook()).runHook(getDataDirectory()));
}

function addHelpCommands(program: Command): void {
	program.commandsGroup("Help:");
	program
		.command("help [COMMAND]")
		.description("Show the help for a command")
		.action(async (name) => {
			const command = name === undefined ? program : program.commands.find((each) => each.name() === name);
			// Parsing an unknown name makes commander report it and suggest a similar one.
			await (command ? command.help() : program.parseAsync(["--", name], { from: "user" }));
		});
	program
		.command("completion")
		.description("Print the completion script for bash, zsh or fish")
		.addArgument(new Argument("<SHELL>", "The shell").choices(["bash", "zsh", "fish"]))
		.action(async (shell: "bash" | "zsh" | "fish") =>
			writeStdout((await importCompletion()).COMPLETION_SCRIPTS[shell]),
		);
	program.command("__complete [WORDS...]", { hidden: true }).action(async (words) => {
		const listHandoffs = async (commandName: string) =>
			(await importListCommands()).listCompletableHandoffs(await openShelfContext(), commandName);
		const candidates = await (await importCompletion()).completeWords(program, words, listHandoffs);
		if (candidates) await writeStdout(candidates);
	});
}

/** Creates the program. It writes help and errors to `output`, and throws `CommanderError` instead of exiting. */
export function createProgram(output: OutputConfiguration): Command {
	// Subcommands copy these settings when they are created. With positional options, `-v` is recognized only before
	// the command name, so it can be an option's value after it.
	const program = new Command("pi-handoff")
		.exitOverride()
		.configureOutput(output)
		.enablePositionalOptions()
		.showHelpAfterError()
		.version(readPackageVersion(), "-v, --version", "Print the version")
		.helpOption("-h, --help", "Show this help")
		.addHelpText("after", HELP_FOOTER);
	addShelfCommands(program);
	addHistoryCommands(program);
	addTeamCommands(program);
	addIntegrationCommands(program);
	addHelpCommands(program);
	// The list of all commands would scroll the error and its suggestion off the screen.
	return program.showHelpAfterError("pi-handoff --help lists the commands.");
}
