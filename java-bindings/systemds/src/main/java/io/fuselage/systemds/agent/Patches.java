package io.fuselage.systemds.agent;

import java.io.IOException;
import java.io.InputStream;
import java.lang.instrument.ClassFileTransformer;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/** Inserts calls of {@code Hooks} into SystemDS's classes. No patch adds a branch, so stack map frames stay valid. */
public final class Patches implements ClassFileTransformer {
    /** The field that every matrix variable gains, in which the agent tracks its copy on the device. */
    public static final String SLOT_FIELD = "fuselageSlot";

    private static final String HOOKS = "io/fuselage/systemds/Hooks";
    private static final String ROOT = "org/apache/sysds/";
    private static final String CONTROL = ROOT + "runtime/controlprogram/";
    private static final String BLOCK = CONTROL + "ProgramBlock";
    private static final String PARFOR = CONTROL + "ParForProgramBlock";
    private static final String DATA = CONTROL + "caching/CacheableData";
    private static final String COMPILER = ROOT + "hops/codegen/SpoofCompiler";
    private static final String OPTIMIZE = "optimize(Ljava/util/ArrayList;";
    private static final String STATISTICS = ROOT + "utils/Statistics";

    private enum Place {
        /** At the start, with {@code this}. */
        ENTRY,
        /** At the start, with {@code this} and the first argument, which is an execution context. */
        ENTRY_WITH_CONTEXT,
        /** Instead of a call, with its receiver and arguments. A receiver that is not SystemDS's is an Object. */
        CALL,
        /** The same, and then with {@code this}. */
        CALL_WITH_THIS,
        /** Before returning, with the result if there is one. */
        EXIT,
        /** Before returning nothing, with {@code this}. */
        EXIT_WITH_THIS
    }

    /**
     * {@code method} is a prefix of the patched method's name and descriptor, and {@code member} of the callee's, after
     * its class. This runs before every script, so it avoids what a cold JVM is slow at, such as a record's equality.
     */
    private record Patch(String type, String method, Place place, String member, String hook) {
        boolean isIn(String name, String descriptor) {
            return method.startsWith(name) && name.concat(descriptor).startsWith(method);
        }

        boolean replaces(String owner, String name, String descriptor) {
            return member.contains(name)
                    && String.join(".", owner, name.concat(descriptor)).contains("/".concat(member));
        }
    }

    private static final List<Patch> ALL = List.of(
            new Patch(CONTROL + "Program", "execute(", Place.ENTRY_WITH_CONTEXT, "", "beforeProgram"),
            new Patch(CONTROL + "FunctionProgramBlock", "execute(", Place.ENTRY_WITH_CONTEXT, "", "beforeBlock"),
            new Patch(CONTROL + "WhileProgramBlock", "execute(", Place.ENTRY_WITH_CONTEXT, "", "beforeBlock"),
            new Patch(CONTROL + "ForProgramBlock", "execute(", Place.ENTRY_WITH_CONTEXT, "", "beforeBlock"),
            new Patch(BLOCK, "executeSingleInstruction(", Place.CALL, "Instruction.preprocessInstruction(",
                    "preprocess"),
            new Patch(BLOCK, "executeSingleInstruction(", Place.CALL_WITH_THIS, "Instruction.processInstruction(",
                    "process"),
            new Patch(BLOCK, "executeInstructions(", Place.EXIT_WITH_THIS, "", "afterBlock"),
            new Patch(BLOCK, "prepareUpdateInPlaceVariables(", Place.CALL, "ExecutionContext.getMatrixObject(",
                    "prepareUpdateInPlace"),
            new Patch(PARFOR, "createParallelWorker(", Place.CALL, "ProgramConverter.createDeepCopyExecutionContext(",
                    "copyForWorker"),
            new Patch(PARFOR, "consolidateAndCheckResults(", Place.CALL, "ResultMerge.executeSerialMerge(", "merge"),
            new Patch(CONTROL + "BasicProgramBlock", "execute(", Place.CALL, "Recompiler.recompileHopsDag(",
                    "recompile"),
            new Patch(ROOT + "hops/recompile/LiteralReplacement", "rReplaceLiterals(", Place.CALL,
                    "ExecutionContext.getVariables(", "visibleVariables"),
            new Patch(DATA, "acquireRead(", Place.ENTRY, "", "beforeRead"),
            new Patch(DATA, "exportData(Ljava/lang/String;Ljava/lang/String;I", Place.ENTRY, "", "beforeRead"),
            new Patch(DATA, "acquireModify(", Place.ENTRY, "", "beforeModify"),
            new Patch(DATA, "clearData(J", Place.ENTRY, "", "beforeClear"),
            new Patch(COMPILER, "generateCodeFromHopDAGs(", Place.CALL, "SpoofCompiler." + OPTIMIZE, "fuse"),
            new Patch(COMPILER, "optimize(L" + ROOT, Place.CALL, "SpoofCompiler." + OPTIMIZE, "fuse"),
            new Patch(ROOT + "hops/recompile/Recompiler", "recompile(", Place.CALL, "SpoofCompiler." + OPTIMIZE,
                    "fuse"),
            new Patch(COMPILER, OPTIMIZE, Place.CALL, "Log.error(", "omitError"),
            new Patch(COMPILER, OPTIMIZE, Place.CALL, "CNodeTpl.codegen(", "generate"),
            new Patch(COMPILER, OPTIMIZE, Place.CALL, "CodegenUtils.compileClass(", "compile"),
            new Patch(ROOT + "runtime/codegen/CodegenUtils", "compileClassJanino(", Place.CALL, "Log.error(",
                    "omitError"),
            new Patch(ROOT + "conf/DMLConfig", "<clinit>(", Place.EXIT, "", "setDefaults"),
            new Patch(STATISTICS, "display(I", Place.EXIT, "", "display"),
            new Patch(STATISTICS, "reset(", Place.EXIT, "", "reset"));

    /** The patched classes, by name. */
    private final Map<String, byte[]> classes = new HashMap<>();

    private Patches() {}

    /** Applies every patch now. The JVM ignores a transformer's failure, and a partly patched SystemDS loses data. */
    public static Patches verified() throws IOException {
        Patches patches = new Patches();
        for (Patch patch : ALL) {
            if (!patches.classes.containsKey(patch.type)) {
                try (InputStream file = ClassLoader.getSystemResourceAsStream(patch.type.concat(".class"))) {
                    if (file == null) {
                        throw new IllegalStateException(patch.type + " is missing");
                    }
                    patches.classes.put(patch.type, patch(patch.type, file.readAllBytes()));
                }
            }
        }
        return patches;
    }

    @Override
    public byte[] transform(ClassLoader loader, String type, Class<?> old, ProtectionDomain domain, byte[] code) {
        // The hooks are linked with the SystemDS of the class path, and with no other copy.
        return loader == ClassLoader.getSystemClassLoader() ? classes.get(type) : null;
    }

    private static byte[] patch(String type, byte[] code) {
        List<Patch> patches = new ArrayList<>();
        for (Patch patch : ALL) {
            if (patch.type.equals(type)) {
                patches.add(patch);
            }
        }
        Set<Patch> missed = Collections.newSetFromMap(new IdentityHashMap<>());
        missed.addAll(patches);
        ClassReader reader = new ClassReader(code);
        ClassWriter writer = new ClassWriter(reader, ClassWriter.COMPUTE_MAXS);
        reader.accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String descriptor, String generic, String[] any) {
                MethodVisitor visitor = super.visitMethod(access, name, descriptor, generic, any);
                for (Patch patch : patches) {
                    if (patch.isIn(name, descriptor)) {
                        visitor = new Patcher(visitor, patch, missed);
                    }
                }
                return visitor;
            }
        }, 0);
        if (type.equals(DATA)) {
            int access = Opcodes.ACC_PUBLIC | Opcodes.ACC_TRANSIENT | Opcodes.ACC_VOLATILE;
            writer.visitField(access, SLOT_FIELD, "Ljava/lang/Object;", null, null).visitEnd();
        }
        if (!missed.isEmpty()) {
            throw new IllegalStateException(type + " has no place for the hook " + missed.iterator().next().hook);
        }
        return writer.toByteArray();
    }

    private static final class Patcher extends MethodVisitor {
        private final Patch patch;
        private final Set<Patch> missed;

        Patcher(MethodVisitor next, Patch patch, Set<Patch> missed) {
            super(Opcodes.ASM9, next);
            this.patch = patch;
            this.missed = missed;
        }

        @Override
        public void visitCode() {
            super.visitCode();
            if (patch.place == Place.ENTRY) {
                super.visitVarInsn(Opcodes.ALOAD, 0);
                callHook("(L" + patch.type + ";)V");
            } else if (patch.place == Place.ENTRY_WITH_CONTEXT) {
                super.visitVarInsn(Opcodes.ALOAD, 0);
                super.visitVarInsn(Opcodes.ALOAD, 1);
                String self = patch.type.endsWith("ProgramBlock") ? BLOCK : patch.type;
                callHook("(L" + self + ";L" + CONTROL + "context/ExecutionContext;)V");
            }
        }

        @Override
        public void visitMethodInsn(int opcode, String owner, String name, String descriptor, boolean onInterface) {
            boolean withThis = patch.place == Place.CALL_WITH_THIS;
            if ((withThis || patch.place == Place.CALL) && patch.replaces(owner, name, descriptor)) {
                String receiver = owner.startsWith(ROOT) ? owner : "java/lang/Object";
                String hook = opcode == Opcodes.INVOKESTATIC ? descriptor
                        : "(L" + receiver + ";" + descriptor.substring(1);
                if (withThis) {
                    super.visitVarInsn(Opcodes.ALOAD, 0);
                }
                callHook(withThis ? hook.replace(")", "L" + patch.type + ";)") : hook);
            } else {
                super.visitMethodInsn(opcode, owner, name, descriptor, onInterface);
            }
        }

        @Override
        public void visitInsn(int opcode) {
            if (patch.place == Place.EXIT && (opcode == Opcodes.RETURN || opcode == Opcodes.ARETURN)) {
                callHook(opcode == Opcodes.RETURN ? "()V" : "(Ljava/lang/String;)Ljava/lang/String;");
            } else if (patch.place == Place.EXIT_WITH_THIS && opcode == Opcodes.RETURN) {
                super.visitVarInsn(Opcodes.ALOAD, 0);
                callHook("(L" + patch.type + ";)V");
            }
            super.visitInsn(opcode);
        }

        private void callHook(String descriptor) {
            super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS, patch.hook, descriptor, false);
            missed.remove(patch);
        }
    }
}
