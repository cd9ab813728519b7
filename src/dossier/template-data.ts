// Builds the template variables from the record and the workspace, and reads the files that `{{file}}` includes.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Workspace } from "../git/repository.ts";
import type { WorkRecord } from "../record/build.ts";
import type { ClassifiedFiles } from "../record/files.ts";
import { getEarlierQuestion } from "../record/outcomes.ts";
import { toDisplayPath } from "../record/tool-activity.ts";
import { isPrivateFile } from "../redaction/private-files.ts";
import { type Redact, redactEach } from "../redaction/redactor.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { FileUse, StoredRecord } from "../transcript/record-format.ts";
import type { Turn } from "../transcript/types.ts";
import { readTextFile } from "../utils/fs.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";
import { formatCount, formatOmittedCount, formatPreview, sumBy } from "../utils/text.ts";

const MAX_LISTED_COMMITS = 5;
/** The limit for each of these lists: files with conflicts, files changed before the work, and undated deletions. */
const MAX_LISTED_FILES = 10;

/** Returns the `contextFiles` variable, with the state of each file. The paths are not yet redacted. */
function buildFileData(
	{ files }: StoredRecord,
	{ earlier, undated }: ClassifiedFiles,
	workspace: Workspace,
): TemplateData["contextFiles"] {
	const { cwd, repository, getFileInfo } = workspace;
	const isCommittedByPath = new Map(
		repository?.changes.map(({ path, committed }) => [toDisplayPath(path, cwd), committed]),
	);
	const describeState = ({ path, changed, source }: FileUse): string => {
		if (!changed) return source ? "Named in a tool's call" : "Read";
		// Only git can tell a deleted file from one that is in another checkout or on another machine.
		if (!isCommittedByPath.has(path) && !getFileInfo(path)) return "Changed, but not found";
		const commitSuffix = isCommittedByPath.has(path)
			? isCommittedByPath.get(path)
				? ", committed"
				: ", not committed"
			: "";
		return `${getFileInfo(path) ? "Changed" : "Deleted"}${source === "others" ? " while the agent was idle" : ""}${commitSuffix}`;
	};
	const listPreexistingFiles = (paths: readonly string[], state: string): TemplateData["contextFiles"] =>
		paths.slice(0, MAX_LISTED_FILES).map((path) => ({ path, changed: false, state }));
	return [
		...listPreexistingFiles(earlier, "Not committed before this work began"),
		...listPreexistingFiles(undated, "Missing, perhaps since before this work began"),
		...files.map((use) => ({ path: use.path, changed: use.changed, state: describeState(use) })),
	];
}

const MAX_DIFFSTAT_FILES = 6;

function formatDiffstat({ cwd, repository }: Workspace): string {
	const counts = (repository?.diffstat ?? []).toSorted((a, b) => b.added + b.removed - a.added - a.removed);
	const fileTexts = counts
		.slice(0, MAX_DIFFSTAT_FILES)
		.map(({ path, added, removed }) => `${formatPreview(toDisplayPath(path, cwd), 100)} +${added} -${removed}`);
	if (counts.length <= 1) return fileTexts.join("");
	const totals = `+${sumBy(counts, ({ added }) => added)} -${sumBy(counts, ({ removed }) => removed)}`;
	return `${formatCount(counts.length, "file")}, ${totals} (${fileTexts.join(", ")}${counts.length > fileTexts.length ? ", …" : ""})`;
}

/** Returns the `git` variable, or undefined outside a repository. */
function buildGitData(workspace: Workspace, redact: Redact): TemplateData["git"] {
	const { cwd, repository, gitError } = workspace;
	if (!repository && !gitError) return undefined;
	const { branch = "", head = "", commits = [], operation = "", conflicts = [], otherCommits = [] } = repository ?? {};
	const listedConflicts = conflicts
		.slice(0, MAX_LISTED_FILES)
		.map((path) => formatPreview(toDisplayPath(path, cwd), 200));
	return {
		branch: redact(branch),
		head,
		commits: commits
			.slice(0, MAX_LISTED_COMMITS)
			.map((commit) => ({ ...commit, subject: formatPreview(redact(commit.subject), 72) })),
		commitCount: commits.length,
		unpushedCount: commits.filter(({ pushed }) => !pushed).length,
		operation,
		diffstat: redact(formatDiffstat(workspace)),
		conflicts: redact(listedConflicts.join(", ")) + formatOmittedCount(conflicts.length - listedConflicts.length, " "),
		elsewhere: otherCommits
			.slice(0, MAX_LISTED_COMMITS)
			.map(
				({ location, count: commitCount, hash, subject }) =>
					`${formatPreview(redact(location), 300)}: ${formatCount(commitCount, "commit")}, the newest ${hash} ${formatPreview(redact(subject), 72)}`,
			),
		problem: formatPreview(redact(gitError ?? ""), 200),
	};
}

const countRuns = ({ commands }: StoredRecord): number => sumBy(commands, ({ similarCount = 0 }) => similarCount + 1);

/**
 * Returns the template variables that derive from the record, before they are truncated to the budget. `record` must
 * not include the current goal, while `storedRecord` may.
 */
export function buildRecordData(
	record: WorkRecord,
	storedRecord: StoredRecord,
	{
		turns,
		workspace,
		files: workFiles,
		working,
	}: { turns: readonly Turn[]; workspace: Workspace; files: ClassifiedFiles; working: boolean },
	redact: Redact,
): Omit<
	TemplateData,
	"focus" | "hasNotes" | "outcomes" | "recentWork" | "earlierNotes" | "projectFiles" | "numberedNotes"
> {
	const { cwd, getFileInfo } = workspace;
	const lastChangeTime = workFiles.used.reduce(
		(latest, { path, changed }) => Math.max(latest, changed ? Math.floor(getFileInfo(path)?.modifiedAt ?? 0) : 0),
		record.editedAt,
	);
	const files = buildFileData(storedRecord, workFiles, workspace);
	const paths = redactEach(
		files.map(({ path }) => path.replace(/[\r\n]/g, " ")),
		redact,
	);
	return {
		working,
		cwd,
		// The current goal is excluded, because the dossier's opening shows it.
		userWords: storedRecord.words.filter(({ place }) => place <= record.places),
		messageCount: record.places,
		proposals: [],
		approvedPlan: storedRecord.approvedPlan,
		planMode: storedRecord.planMode,
		relayed: storedRecord.relayed ?? [],
		rules: storedRecord.rules,
		contextFiles: files.map((file, index) => ({ ...file, path: paths[index] ?? "" })),
		filesCut: workFiles.used.length + workFiles.earlier.length + workFiles.undated.length - files.length,
		git: buildGitData(workspace, redact),
		commands: storedRecord.commands.map((run) => ({ ...run, stale: !run.tool && lastChangeTime > run.at })),
		commandsCut: Math.max(0, countRuns(record) - countRuns(storedRecord)),
		skills: storedRecord.skills,
		jobs: storedRecord.jobs,
		lastReply: storedRecord.lastReply,
		openQuestion: getEarlierQuestion(storedRecord),
		ending: storedRecord.ending,
		taken: storedRecord.taken,
		sessions: storedRecord.chain,
		earlierDossier: turns.find((turn) => turn.type === "prompt" && turn.from === "dossier")?.id ?? "",
	};
}

/**
 * Returns the texts in `data` that a dossier shows on one line with other text, such as a commit's subject between its
 * hash and its status. If the user deletes that line, these are the texts that must not return.
 */
export function listDecoratedTexts({
	git,
	commands,
	jobs,
	outcomes,
	recentWork,
	contextFiles,
	rules,
}: TemplateData): string[] {
	const texts = [
		git?.branch ?? "",
		...(git?.commits ?? []).map(({ subject }) => subject),
		...commands.flatMap(({ command, output }) => [command, output]),
		...[...jobs, ...outcomes, ...recentWork].map(({ text }) => text),
		...contextFiles.map(({ path }) => path),
		...rules.map(({ reading = "" }) => reading),
	];
	return [...new Set(texts)].filter((text) => text && !text.includes("\n"));
}

const MAX_PROJECT_FILE_BYTES = 1024 * 1024;

/**
 * Reads and redacts the files that a template includes. A missing file has no `text`. Throws if a path leads outside
 * `cwd`, even through a symbolic link, or if it is private or is not a text file of at most `MAX_PROJECT_FILE_BYTES`.
 */
export function readProjectFiles(paths: readonly string[], cwd: string, redact: Redact): TemplateData["projectFiles"] {
	const projectDirectory = resolveRealPath(cwd);
	return paths.map((path) => {
		const resolvedPath = resolveRealPath(resolve(projectDirectory, path));
		if (!isInsideDirectory(projectDirectory, resolvedPath))
			throw new Error(`The template's file "${path}" is outside the project, ${projectDirectory}.`);
		if (isPrivateFile(basename(resolvedPath)))
			throw new Error(`The template's file "${path}" is a private file, which no dossier may contain.`);
		const stats = statSync(resolvedPath, { throwIfNoEntry: false });
		if (stats && !stats.isFile()) throw new Error(`The template's file "${path}" is not a file.`);
		return { path, text: stats ? redact(readTextFile(resolvedPath, MAX_PROJECT_FILE_BYTES)).trim() : undefined };
	});
}
