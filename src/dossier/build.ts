// Builds the draft of a dossier: the record of a transcript. `DossierComposer` then adds the notes.

import { readWorkspace, type Workspace } from "../git/repository.ts";
import { getCurrentRequestImages } from "../record/active-task.ts";
import { buildRecord, getChainStart, toStoredRecord, type WorkRecord } from "../record/build.ts";
import { classifyFiles } from "../record/files.ts";
import { wasAgentWorking } from "../record/outcomes.ts";
import { isProposal } from "../record/user-messages.ts";
import { type PrivateFile, readPrivateFiles } from "../redaction/private-files.ts";
import { createSessionRedactor } from "../redaction/redactor.ts";
import type { TurnScanner } from "../redaction/turn-scanner.ts";
import type { NoteQuestion, Template } from "../templates/compiler.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { RecordedMessage } from "../transcript/record-format.ts";
import type { Transcript } from "../transcript/types.ts";
import { getStoredRecord } from "../transcript/types.ts";
import { formatCount, formatPreview } from "../utils/text.ts";
import { allocateBudget, selectNumberedNotes } from "./budget.ts";
import { collectNumberedNotes } from "./collect-notes.ts";
import { DossierComposer } from "./compose.ts";
import { type Audience, type Goal, PI_AUDIENCE } from "./dossier.ts";
import { removeMistypedCommands } from "./fit-messages.ts";
import { flattenOutcome } from "./fit-outcomes.ts";
import type { NotesSource } from "./notes-request.ts";
import { iterateStepsNewestFirst, RecentWork } from "./recent-work.ts";
import { collectNoteQuestions } from "./render.ts";
import { buildRecordData, readProjectFiles } from "./template-data.ts";

export interface DraftOptions {
	readonly template: Template;
	/** The extension's data directory, which has the deletions from other sessions of the chain. */
	readonly dataDirectory: string;
	readonly goal?: Goal;
	/** Default: the user's own Pi. */
	readonly audience?: Audience;
	/** See `Dossier.origin`. */
	readonly origin?: string;
	/** True if the session is not replaced. Its file is then not added to the chain, and the agent counts as idle. */
	readonly inPlace?: boolean;
	/** The context window of the model that will read the dossier, in tokens. It caps the budget. */
	readonly contextWindow?: number;
	/** The size of the context that the dossier replaces, in tokens. On a small window, it caps the budget too. */
	readonly contextTokens?: number;
	/** True if the dossier's destination accepts images. Default: false. */
	readonly includeImages?: boolean;
	/** True for a draft that only validates the template. It reads neither git nor private files, so do not output it. */
	readonly isTrial?: boolean;
	/** The `project` of an earlier draft, which is used in place of the project's current state. */
	readonly project?: ProjectState;
	/** The scanner that received the tool output of the transcript while it was read. */
	readonly scanner?: TurnScanner;
}

/** What a draft has read from the project, which a save can reuse. */
export interface ProjectState {
	readonly workspace: Workspace;
	readonly privateFiles: readonly PrivateFile[];
	/** The redacted files that the template includes. */
	readonly projectFiles: TemplateData["projectFiles"];
}

/** A dossier that lacks only its notes. */
export type DossierDraft = DossierComposer &
	NotesSource & {
		/** The record, before it is fitted to the budget. */
		readonly data: TemplateData;
		readonly project: ProjectState;
	};

/** Appends a goal that the user typed to the record's messages. A goal written by a model is not recorded. */
function appendGoalMessage(record: WorkRecord, goal: Goal | undefined): WorkRecord {
	if (goal?.by !== "user") return record;
	const messageNumber = record.places + 1;
	const proposal = record.lastReply && isProposal(record.lastReply, false) ? record.lastReply : undefined;
	const message: RecordedMessage = {
		id: `goal-${messageNumber}`,
		place: messageNumber,
		kind: "goal",
		text: goal.text,
		at: Date.now(),
		proposal,
	};
	return { ...record, places: messageNumber, words: [...record.words, message] };
}

const MAX_ROW_TYPES_LENGTH = 200;

/** Returns a notice if the reader of `transcript` skipped rows that could have mattered. */
function describeUnknownRows({ unknownRowTypes = [] }: Transcript): string[] {
	if (unknownRowTypes.length === 0) return [];
	const types = formatPreview(
		unknownRowTypes.map((type) => type.replace(/[^\w/.-]/g, "_")).join(", "),
		MAX_ROW_TYPES_LENGTH,
	);
	return [
		`The session file has text in rows of an unknown type (${types}), which this dossier and the search leave out. If something seems to be missing, look for those rows in the file.`,
	];
}

/** Builds the record from `transcript` and git. Throws if a file that the template includes cannot be used. */
export async function createDossierDraft(transcript: Transcript, options: DraftOptions): Promise<DossierDraft> {
	const { cwd } = transcript;
	const { template, audience = PI_AUDIENCE, inPlace = false, isTrial, project } = options;
	const workspacePromise = project?.workspace ?? readWorkspace(cwd, isTrial ? undefined : getChainStart(transcript));
	// The record is built while the git processes run.
	const privateFiles = project?.privateFiles ?? (isTrial ? [] : readPrivateFiles(cwd));
	const redactor = createSessionRedactor(options.dataDirectory, transcript, privateFiles, options.scanner);
	if (options.goal?.by === "user") redactor.addUserText(options.goal.text);
	else redactor.addText(options.goal?.text ?? "");
	const redact = redactor.redactText;
	const turns = redactor.filterTurns(transcript.turns);
	const builtRecord = buildRecord({ ...transcript, turns });
	const workspace = await workspacePromise;
	const oldSessionFile = inPlace ? undefined : transcript.file;
	const isWorking = !inPlace && wasAgentWorking(turns);
	const goal = options.goal && { ...options.goal, text: redact(options.goal.text) };
	const focus = goal?.text ?? "";
	const record = {
		...builtRecord,
		chain: [...new Set([...builtRecord.chain, ...(oldSessionFile ? [oldSessionFile] : [])])],
	};
	const recordWithGoal = appendGoalMessage(record, goal);
	const files = classifyFiles(record, turns, workspace);
	const { images: requestImages, rejectedCount } = getCurrentRequestImages(options.includeImages ? turns : []);
	const imageNotices =
		rejectedCount > 0
			? [`The provider refused the last request, so the dossier leaves out its ${formatCount(rejectedCount, "image")}.`]
			: [];
	const { budget, notesBudget, images } = allocateBudget(options, template.budget, requestImages);
	const storedRecord = {
		...toStoredRecord(recordWithGoal, files, { goal: focus, budget }, redact),
		...redactor.getRecordFields(),
		roles: Object.keys(template.roles).length > 0 ? template.roles : undefined,
	};
	const recentWork = new RecentWork(iterateStepsNewestFirst(turns, record.words, cwd), redact);
	const recordData = buildRecordData(record, storedRecord, { turns, workspace, files, working: isWorking }, redact);
	const outcomes = storedRecord.outcomes ?? [];
	const data: TemplateData = {
		...recordData,
		focus,
		hasNotes: false,
		userWords: removeMistypedCommands(recordData.userWords, outcomes),
		numberedNotes: [],
		outcomes: outcomes.map(flattenOutcome),
		recentWork: [],
		earlierNotes: undefined,
		projectFiles: project?.projectFiles ?? readProjectFiles(template.files, cwd, redact),
	};

	let cachedQuestions: readonly NoteQuestion[] | undefined;
	const inheritedCount = turns.map(getStoredRecord).findLast(Boolean)?.places ?? 0;
	const listBudget = budget / 2;
	const source: NotesSource = {
		turns,
		sessionNotes: collectNumberedNotes(turns),
		listBudget,
		selectNotes: (numberedNotes) => selectNumberedNotes({ ...data, numberedNotes }, listBudget),
		getQuestions: () => (cachedQuestions ??= collectNoteQuestions(template, data, notesBudget)),
		messages: data.userWords,
		outcomes,
		unnotedMessages: data.userWords.filter(({ place }) => place > (record.notedPlaces ?? 0) && place <= inheritedCount),
		focus,
		pinnedRules: storedRecord.rules.map(({ text }) => text),
		roles: template.roles,
		redactor,
		covers: turns.at(-1)?.id ?? "",
	};
	const composer = new DossierComposer({
		source,
		template,
		audience,
		budget,
		goal,
		origin: options.origin && redact(options.origin),
		notices: [...imageNotices, ...describeUnknownRows(transcript).map(redact)],
		images,
		isWorking,
		data,
		recentWork,
		storedRecord,
		fullMessages: recordWithGoal.words,
	});
	return Object.assign(composer, source, {
		data,
		project: { workspace, privateFiles, projectFiles: data.projectFiles },
	});
}
