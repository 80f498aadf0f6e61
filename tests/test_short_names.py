import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputap
from gputap.symbols.short_names import short_name, short_names

NATIVE = "at::native::"
ADD = f"{NATIVE}CUDAFunctor_add<float>"
VECTORIZED = f"void {NATIVE}vectorized_elementwise_kernel<4, {ADD}, std::array<char*, 3ul>>(int)"
STRIDED = (
    f"void {NATIVE}elementwise_kernel<128, 2, {NATIVE}gpu_kernel_impl<{ADD} >"
    f"(at::TensorIteratorBase&, {ADD} const&)::{{lambda(int)#1}}>(int)"
)
CUTLASS = "cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (VECTORIZED, "elementwise<add, f32>"),
        (STRIDED, "elementwise<add, f32>"),
        (VECTORIZED[:-30], "elementwise<add, f32>"),
        (
            f"void {NATIVE}vectorized_elementwise_kernel<(int)8, {NATIVE}<unnamed>::silu_kernel("
            "at::TensorIteratorBase &, double)::[lambda(c10::BFloat16) (instance 1)]>(int, T2)",
            "elementwise<silu, bf16>",
        ),
        (
            f"void {NATIVE}reduce_kernel<512, {NATIVE}ReduceOp<c10::Half, {NATIVE}MeanOps<float>,"
            " unsigned int>>(T3)",
            "reduce<mean, f16>",
        ),
        (
            f"void cutlass::Kernel2<{CUTLASS}>({CUTLASS}::Params)",
            "cutlass_75 bf16 128x128 tn align1",
        ),
        ("nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT", "nvjet tst 256x128 NNT"),
        (
            "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32_execute_kernel__5x_cublas",
            "sm90_xmma gemm tf32 tn 128x128x32",
        ),
        ("Cijk_Alik_Bljk_BBS_BH_Bias_MT16x32x512_MI16x16x1_SN", "Cijk_Alik_Bljk_BBS 16x32x512"),
        ("void mine::matmul<128, 64, double>(double const*)", "matmul<128, 64, f64>"),
        ("_Z3addIfEvPT_", "add<f32>"),
        ("(anonymous namespace)::spin(long)", "spin"),
        (
            "void Kokkos::Impl::launch<Kokkos::Impl::ParallelFor<Heat::Stencil<double>,"
            " Kokkos::RangePolicy<Kokkos::Cuda>, Kokkos::Cuda>>(T1)",
            "launch<stencil, f64>",
        ),
        ("std::enable_if<!(false), void>::type gemvx::kernel<float>(int)", "gemvx::kernel<f32>"),
    ],
)
def test_the_telling_part_is_kept(name, short):
    assert short_name(name) == short


@pytest.mark.parametrize(
    "name",
    [
        *("cudaLaunchKernel", "aten::add_", "triton_poi_fused_add_0", "", "step #3"),
        *("Memcpy HtoD (Pageable -> Device)", "train (jobs.py:9)", "host code", "load data(2)"),
        *("before <module> (train.py:3)", "enumerate(DataLoader)#next, f.<locals>.g (a (1).py:3)"),
    ],
)
def test_other_names_stay(name):
    assert short_name(name) == name


def test_kernels_that_do_the_same_say_how_they_differ():
    assert list(short_names([VECTORIZED, STRIDED]).values()) == [
        "elementwise<add, f32> vectorized",
        "elementwise<add, f32> strided",
    ]
    assert list(short_names(["f(int)", "f(float)"]).values()) == ["f [int]", "f [float]"]


PIECES = ["void ", "f", "<", ">", "(", ")", "::", "float", "1", ", ", "nvjet_", " ", "é", "#1"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)))
def test_names_that_differ_stay_different(names):
    assert len(set(short_names(names).values())) == len(set(names))


@given(st.lists(st.sampled_from([*PIECES[1:], "before ", "<module>"])).map("".join))
def test_a_place_keeps_its_python_line(start):
    assert short_name(place := f"{start} (train.py:3)") == place


def test_the_kernels_of_real_jobs_are_short_and_distinct(recordings):
    for path in [*recordings.glob("*.gz"), recordings / "train_results.db"]:
        names = [row.name for row in gputap.open(path).summary().kernels]
        short = short_names(names)
        assert len(set(short.values())) == len(names)
        assert all(len(short_name(name)) < 60 for name in names)
