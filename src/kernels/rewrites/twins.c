/* Names that a client's passes give to ops that do just what another does: oneDNN's above all. */
#include "graph/tfra.h"
#include "kernels/registry.h"

/* A row without `run` stands for the op that its detail names. */
#define TWIN(op, plain)                                                                            \
    {                                                                                              \
        op, .detail = (plain)                                                                      \
    }

static const struct kernel kernels[] = {
    TWIN("_MklMatMul", "MatMul"),
    TWIN("_MklBatchMatMul", "BatchMatMul"),
    TWIN("_MklBatchMatMulV2", "BatchMatMulV2"),
    TWIN("_MklEinsum", "Einsum"),
    TWIN("_MklSoftmax", "Softmax"),
    TWIN("_MklTranspose", "Transpose"),
    TWIN("_MklConjugateTranspose", "ConjugateTranspose"),
    TWIN("_MklNativeFusedMatMul", "_FusedMatMul"),
    TWIN("_MklNativeFusedBatchNorm", "FusedBatchNorm"),
    TWIN("_MklNativeFusedBatchNormV2", "FusedBatchNormV2"),
    TWIN("_MklNativeFusedBatchNormV3", "FusedBatchNormV3"),
    TWIN("_MklNativeFusedBatchNormEx", "_FusedBatchNormEx"),
    TWIN("_MklNativeFusedBatchNormGrad", "FusedBatchNormGrad"),
    TWIN("_MklNativeFusedBatchNormGradV2", "FusedBatchNormGradV2"),
    TWIN("_MklNativeFusedBatchNormGradV3", "FusedBatchNormGradV3"),
    TWIN("_HostCast", "Cast"),
    TWIN("_If", "If"),
    TWIN("_While", "While"),
    TWIN("XlaClusterOutput", "Identity"),
};

const struct kernel_family twin_kernels = KERNEL_FAMILY("Renamed by the client", kernels);

/* TFRA's builds for GPUs use these in place of TensorFlow's, on whatever device. */
static const struct kernel tfra_kernels[] = {
    TFRA_ROWS("DynamicPartition", .detail = "DynamicPartition"),
    TFRA_ROWS("DynamicStitch", .detail = "DynamicStitch"),
    TFRA_ROWS("DynamicStitchFast", .detail = "DynamicStitch"),
    TFRA_ROWS("ParallelDynamicStitch", .detail = "ParallelDynamicStitch"),
    TFRA_ROWS("SparseSegmentSum", .detail = "SparseSegmentSum"),
    TFRA_ROWS("SparseSegmentSumWithNumSegments", .detail = "SparseSegmentSumWithNumSegments"),
    TWIN("TfraSparseFillEmptyRows", "SparseFillEmptyRows"),
};

const struct kernel_family tfra_twin_kernels = KERNEL_FAMILY("Renamed by the client", tfra_kernels);
